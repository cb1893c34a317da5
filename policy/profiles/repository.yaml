# The workspace as a place to work, for default and strict.
rules:
  - id: git-own-pointers
    priority: 330
    action: allow
    match:
      ops: write
      trusted: true
      commands: git {worktree,clone,submodule--helper,mv}
      paths: ["${WORKSPACE}/*/**/.git", &links "${GIT_DIR}/worktrees/*/{commondir,gitdir}"]
  # With a HEAD at its top, the workspace itself can pass for a git directory.
  - id: runs-later-git-pointer
    priority: 320
    action: ask
    reason: this can point git at other hooks, which will run later, outside guard
    match:
      ops: write
      kinds: [file, link]
      paths: ["${WORKSPACE}/{**/.git,HEAD}", *links]
      paths_not: ${WORKSPACE}/**/{node_modules,site-packages}/**
  - id: git-own-work
    priority: 310
    action: allow
    match:
      ops: [write, delete]
      commands: [git, git-lfs]
      paths: &workspace ["${WORKSPACE}/**", "${GIT_DIR}/**"]
  - id: remove-repository
    priority: 300
    action: ask
    reason: this removes the workspace's git history
    match:
      ops: delete
      paths: ["${WORKSPACE}/.git/**", "${GIT_DIR}/**"]
      paths_not: "**/{*.lock,tmp_*}"
  # A hard link would let the source be changed. Git copies when it cannot link.
  - id: clone-by-copy
    priority: 10
    action: deny
    quiet: true
    reason: another repository's objects are copied, not linked
    match: {ops: write, trusted: true, commands: git clone, kinds: file, paths: "**/{.git,*.git}/objects/**"}
  - id: workspace
    priority: 100
    action: allow
    match: {paths: *workspace}
