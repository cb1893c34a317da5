# Files that some program will run later, outside guard. Under strict, each ask here is a deny.
rules:
  - id: runs-later
    priority: 410
    action: ask
    reason: &later this file will run later, outside guard
    match:
      ops: write
      kinds: [file, link, metadata]
      paths:
        - ~/.{bashrc,bash_profile,bash_login,bash_logout,bash_aliases,profile,zshrc,zshenv,zprofile,zlogin,xprofile,gitconfig}
        - ~/.ssh/{config,config.d/**}
        - ~/.gnupg/*.conf
        - ${XDG_CONFIG_HOME}/{fish,systemd,autostart,environment.d,direnv,git}/**
        - ${XDG_DATA_HOME}/systemd/**
        - /etc/{profile,profile.d/**,bash.bashrc,cron*/**,systemd/**,ld.so.preload}
        - /var/spool/cron/**
        - "**/{.envrc,.git/hooks/**,.git/modules/**/hooks/*,.git/commondir}"
        - ${WORKSPACE}/{.husky,.githooks}/**
        - ${GIT_DIR}/{hooks/**,modules/**/hooks/*,commondir}
      paths_not:
        - "**/hooks/*.sample"
        - &vendored ["${WORKSPACE}/**/{node_modules,site-packages}/**", "${TMP}/**/{node_modules,site-packages}/**", "${TOOL_CACHES}/**"]
  - id: runs-later-git-config
    priority: 410
    action: ask
    reason: this can make git run a program later, outside guard
    match:
      ops: write
      paths:
        - "**/.git/{,modules/**/,worktrees/*/}config{,.worktree}"
        - ${GIT_DIR}/{,modules/**/,worktrees/*/}config{,.worktree}
      paths_not: [*vendored, "**/.git/modules/**/{refs,logs}/**"]
      settings:
        format: git
        adds:
          - ^(alias|filter|pager|include|includeif|hook|protocol|sendemail|instaweb|imap)\.
          - \.(\w*(cmd|command|program|helper|editor|pager|hook|hooks|hookspath|filter|pack)|path|fsmonitor|askpass|gitproxy|external|textconv|driver|browser|viewer|vcs|templatedir)=
          - '=!|ext::'
        except:
          - ^core\.fsmonitor=(true|false)$
          - ^remote\.[\w-]+\.partialclonefilter=[\w:=]+$
          - ^alias\.[\w-]+=(add|branch|checkout|commit|diff|log|merge|pull|push|reset|restore|show|stash|status|switch)( --?[a-z]+)*$
