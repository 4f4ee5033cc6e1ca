# A scheduled GitLab job, for a shell runner on a node that can reach the cluster.
fabric:
  tags: [cluster-head]
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  resource_group: fabric           # two runs at once would slow each other
  timeout: 1h
  script:
    # The history lives outside the checkout, which the runner cleans.
    - shakedown run nightly.yaml --history "$HOME/fabric-history" --junit fabric.xml --html fabric.html
  artifacts:
    when: always
    paths: [fabric.html]
    reports:
      junit: fabric.xml
