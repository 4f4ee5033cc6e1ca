# Wraps the files that scripts/packaging/pack has staged, and takes its macros from there.

# The binary is stripped already, and may be for another architecture.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w6.xzdio
%global _rpmfilename %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm
%global _buildhost localhost

Name: shakedown
Version: %{package_version}
Release: 1
Summary: %{package_summary}
License: MIT OR Apache-2.0
AutoReqProv: no
Requires: glibc >= %{glibc}
Recommends: openssh-clients
Suggests: libibverbs, infiniband-diags

%description
%(cat scripts/packaging/description.txt)

%install
cp -a "%{staged}/usr" "%{buildroot}/"

%files
/usr/bin/shakedown
/usr/lib/shakedown
/usr/share/shakedown
/usr/share/bash-completion/completions/shakedown
/usr/share/fish/vendor_completions.d/shakedown.fish
/usr/share/zsh/site-functions/_shakedown
%doc /usr/share/man/man1/*
%dir /usr/share/doc/shakedown
%doc /usr/share/doc/shakedown/[!L]*
%license /usr/share/doc/shakedown/LICENSE-*
