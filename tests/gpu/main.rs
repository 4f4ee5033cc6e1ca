//! GPU nodes on the stand-in driver, and the search for the node that slows a job.

mod causes;
mod collectives;
mod driver;
mod job_search;
#[path = "../support/mod.rs"]
mod support;
mod traffic;

use serde_json::{Value, json};
use support::{Lab, Run};

/// Nodes with two cards and a GPU beside each. `changes` is laid over that.
fn gpu_lab(nodes: usize, changes: Value) -> Option<Lab> {
    let mut cluster = json!({"nodes": nodes, "all": {"devices": ["mlx5_0", "mlx5_1"], "gpu": 1}});
    for (key, hardware) in changes.as_object().unwrap() {
        hardware.as_object().unwrap().iter().for_each(|(name, value)| cluster[key][name] = value.clone());
    }
    Lab::mock(cluster)
}

struct Report(Value);

impl Report {
    /// `plan` goes on from its `nodes` line.
    fn of(lab: &Lab, nodes: usize, plan: &str) -> Self {
        lab.write("plan.yaml", format!("nodes: node[001-{nodes:03}]\n{plan}"));
        // An earlier run with other tests would be held against this one.
        std::fs::remove_dir_all(lab.share().join("runs")).ok();
        Self::from(lab, "run plan.yaml --history runs")
    }

    fn from(lab: &Lab, command: &str) -> Self {
        Self(lab.shakedown().args(command.split(' ')).args(["--json", "-"]).finish().json())
    }

    fn findings(&self) -> impl Iterator<Item = &Value> {
        self.0["findings"].as_array().unwrap().iter()
    }

    /// Every finding that fails or is inconclusive, as its code and the ids of its parts.
    #[track_caller]
    fn expect(&self, troubles: &[&str]) -> &Self {
        let brief = |finding: &Value| {
            let parts = finding["parts"].as_array().unwrap().iter().map(|part| &part["id"]);
            [&finding["code"]].into_iter().chain(parts).map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
        };
        let found: Vec<_> =
            self.findings().filter(|it| it["status"] == "fail" || it["status"] == "inconclusive").collect();
        let (mut briefs, mut wanted) = (found.iter().copied().map(brief).collect::<Vec<_>>(), troubles.to_vec());
        briefs.sort();
        wanted.sort_unstable();
        assert_eq!(briefs, wanted, "{:#}", json!(found));
        self
    }

    /// Some finding with this code has all of `words` in its message and advice.
    #[track_caller]
    fn says(&self, code: &str, words: &[&str]) -> &Self {
        let texts: Vec<_> = self
            .findings()
            .filter(|it| it["code"] == code)
            .map(|it| format!("{} {}", it["message"], it["advice"]))
            .collect();
        assert!(
            texts.iter().any(|text| words.iter().all(|word| text.contains(word))),
            "{words:?} in {code}: {texts:#?}"
        );
        self
    }

    #[track_caller]
    fn leaves_out(&self, what: &str) -> &Self {
        assert!(self.0["not_tested"].to_string().contains(what), "{what} in {}", self.0["not_tested"]);
        self
    }

    fn measurements(&self, test: &str) -> Vec<&Value> {
        self.0["measurements"].as_array().unwrap().iter().filter(|one| one["test"] == test).collect()
    }

    fn median(&self, test: &str) -> f64 {
        let mut rates: Vec<f64> = self.measurements(test).iter().filter_map(|one| one["gbps"].as_f64()).collect();
        rates.sort_by(f64::total_cmp);
        rates[rates.len() / 2]
    }

    /// The stored run, judged with no cluster, gives the same findings.
    #[track_caller]
    fn judges_alike(&self, lab: &Lab) -> &Self {
        let again = Self::from(lab, &format!("judge {} --history runs", self.0["id"].as_str().unwrap()));
        assert_eq!(again.0["findings"], self.0["findings"]);
        self
    }
}
