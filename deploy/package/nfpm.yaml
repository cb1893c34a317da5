# Read by nfpm in the directory that `build` has staged.
name: guard
arch: ${ARCH}
version: ${VERSION}
version_schema: none
release: "1"
maintainer: ${MAINTAINER}
section: admin
description: |-
  supervisor for coding agents
  guard runs a coding agent under a seccomp filter. It judges every program,
  file operation and connection against a policy, asks a human where the policy
  says so, rolls changes back, and keeps a sealed log.

contents:
  - {src: usr/bin/guard, dst: /usr/bin/guard}
  - {src: usr/lib/systemd/system/*, dst: /usr/lib/systemd/system/}
  - {src: usr/lib/sysusers.d/*, dst: /usr/lib/sysusers.d/}
  - {src: usr/lib/tmpfiles.d/*, dst: /usr/lib/tmpfiles.d/}
  - {src: usr/share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: usr/share/bash-completion/completions/*, dst: /usr/share/bash-completion/completions/}
  - {src: usr/share/fish/vendor_completions.d/*, dst: /usr/share/fish/vendor_completions.d/}
  - {src: usr/share/guard, dst: /usr/share/guard, type: tree}
  - {src: usr/share/doc/guard, dst: /usr/share/doc/guard, type: tree}
  - {src: copyright, dst: /usr/share/doc/guard/copyright}
  - {dst: /etc/guard, type: dir}
  - {dst: /etc/guard/jobs, type: dir}
  - {src: etc/guard/*.yaml, dst: /etc/guard/, type: config|noreplace}
  - {src: etc/guard/jobs/*, dst: /etc/guard/jobs/, type: config|noreplace}

  - {packager: deb, src: _guard, dst: /usr/share/zsh/vendor-completions/_guard}
  - {packager: deb, src: changelog.Debian.gz, dst: /usr/share/doc/guard/changelog.Debian.gz}
  - {packager: deb, src: deb/lintian-overrides, dst: /usr/share/lintian/overrides/guard}
  - {packager: rpm, src: _guard, dst: /usr/share/zsh/site-functions/_guard}
  - {packager: rpm, src: rpm/preset, dst: /usr/lib/systemd/system-preset/80-guard.preset}

overrides:
  deb:
    depends: ["libc6 (>= ${GLIBC})", systemd | systemd-sysusers, systemd | systemd-tmpfiles]
    conflicts: [ruby-guard] # it has a /usr/bin/guard too
    scripts: {postinstall: deb/postinst, preremove: deb/prerm, postremove: deb/postrm}
  rpm:
    depends: ["glibc >= ${GLIBC}", systemd]
    scripts: {postinstall: rpm/post, preremove: rpm/preun, postremove: rpm/postun}
rpm:
  buildhost: localhost
