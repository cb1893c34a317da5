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
        except:
          - ^(user|author|committer|color|advice|branch|checkout|clean|column|commit|extensions|feature|fetch|format|grep|i18n|index|log|maintenance|pack|pull|push|rebase|rerere|stash|status|tag|transfer)\.
          - ^core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|worktree|autocrlf|safecrlf|eol|whitespace|quotepath|abbrev|commentchar|excludesfile|sharedrepository|sparsecheckout\w*|untrackedcache|splitindex|preloadindex|commitgraph|multipackindex|compression|longpaths|protect\w+|trustctime|checkstat|fsync\w*|fscache)=
          - ^core\.fsmonitor=(true|false)$|^core\.hookspath=/dev/null$|^(core\.pager|pager\.\w+)=(cat|false|)$
          - ^(remote|submodule)\.([^=]*\.)?(fetch|push|pushdefault|mirror|prune\w*|tagopt|promisor|partialclonefilter|skip\w+|followremotehead|gh-resolved|glab-resolved|active|branch|ignore|shallow|recurse|fetch\w+)=
          # Two colons name a transport, which is a program.
          - ^(remote|submodule)\.[^=]*\.(push)?url=:?([^:]+:?)*$
          - ^submodule\.[^=]*\.update=(checkout|rebase|merge|none)$
          - ^alias\.[\w-]+=(add|branch|checkout|commit|diff|log|merge|pull|push|reset|restore|show|stash|status|switch)( --?[a-z]+)*$
          - ^(init\.defaultbranch|gpg\.format|gpg\.ssh\.allowedsignersfile|merge\.(ff|conflictstyle|log|renamelimit|autostash)|diff\.(algorithm|renames|renamelimit|colormoved|noprefix|mnemonicprefix|context|submodule))=
          - ^(gc\.(auto\w*|\w*expire\w*)|receive\.deny\w+|uploadpack\.allow\w+|http\.(postbuffer|version|lowspeed\w+)|apply\.\w+|am\.\w+|blame\.\w+|worktree\.\w+|lfs\.([^=]*\.)?(repositoryformatversion|access|locksverify))=

  # No directory's name, such as node_modules, excuses a file in these.
  - id: runs-later-hooks
    priority: 428
    action: ask
    reason: git will run this later, outside guard
    match:
      ops: write
      kinds: [file, link, metadata]
      paths: ["${GIT_HOOKS}/**", "${WORKSPACE}/{.husky,.githooks}/**", "${WORKSPACE}/{.pre-commit-config.yaml,{,.,.config/}lefthook{,-local}.{yml,yaml,toml,json}}"]
  - id: runs-later-agent
    priority: 420
    action: ask
    reason: &tool an editor or an agent will run this later, outside guard
    match:
      ops: write
      kinds: [file, link, metadata]
      paths:
        - "**/.vscode/{tasks,launch,mcp}.json"
        - "**/.zed/{tasks,debug,settings}.json"
        - "**/.cursor/{{mcp,hooks,environment,cli}.json,hooks/**}"
        - "**/.codex/{config.toml,hooks.json}"
        - "**/.{gemini,qwen}/{settings.json,{commands,extensions,hooks}/**}"
        - "**/.agents/skills/**"
        - ${WORKSPACE}/.idea/{workspace.xml,watcherTasks.xml,{runConfigurations,tools}/**}
        - ${WORKSPACE}/.run/**/*.run.xml
        - ${WORKSPACE}/{.devcontainer.json,.devcontainer/{,*/}devcontainer.json,*.code-workspace}
        - ${WORKSPACE}/{opencode.json{,c},.opencode/{plugin,tool}{,s}/**,.aider.conf.yml}
        - ${WORKSPACE}/{.nvim.lua,.nvimrc,.exrc,.lazy.lua,.dir-locals.el,.helix/languages.toml}
        - ~/{.vimrc,.emacs,.emacs.d/init.el,.tmux.conf,.aider.conf.yml,.codeium/windsurf/{mcp_config,hooks}.json}
        - ${XDG_CONFIG_HOME}/{nvim/**,zed/*.json,opencode/opencode.json*,{Code,Cursor,VSCodium}/User/{settings,tasks,mcp}.json}
      # Packages ship these by accident, and nobody opens an editor there.
      paths_not: &unpacked [*vendored, "${WORKSPACE}/**/{vendor,_deps,.terraform,target/package}/**", "${TMP}/[!.]*/**"]
  # Agents agree on these names, so they hold for one that guard has never heard of.
  # With links among the kinds, every link with a hidden name would ask.
  - id: runs-later-any-agent
    priority: 419
    action: ask
    reason: *tool
    match:
      ops: write
      kinds: [file, metadata]
      paths:
        - ${WORKSPACE}/.*/{,settings/}{mcp,mcp[-_]*,hooks}.{json,yaml,toml}
        - ${WORKSPACE}/.*/{hooks,skills,mcpServers}/*/**
        - ~/.*/{,settings/}{mcp,mcp[-_]*,hooks}.{json,yaml,toml}
      paths_not: ["${WORKSPACE}/.{git,claude,storybook,cache}/**", "~/.claude/**"]
  - id: runs-later-editor-settings
    priority: 420
    action: ask
    reason: this setting can make an editor run a program later, outside guard
    match:
      ops: write
      paths: "**/.vscode/settings.json"
      paths_not: *unpacked
      settings:
        format: jsonc
        except: '^(\[[^=]*\]\.)?(editor|files|search|explorer|diffEditor|cSpell|workbench\.color\w+|(type|java)script\.(preferences|format|suggest))\.'
