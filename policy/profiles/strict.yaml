# An allowlist of programs and places.
rules:
  - id: rate
    priority: 1000
    action: deny
    reason: over 60 commands in a minute; wait, then go on
    match: {rate: 60/min}
  - id: listed-programs
    priority: 100
    action: allow
    match:
      commands:
        - "{sh,bash,dash,zsh,env,xargs,timeout,time,nice,nohup,sleep,kill,true,false,test,expr,seq,echo,printf,yes}"
        - "{ls,cat,cp,mv,rm,ln,mkdir,rmdir,touch,chmod,stat,file,find,du,df,pwd,basename,dirname,realpath,readlink,mktemp}"
        - "{grep,egrep,fgrep,rg,sed,awk,gawk,mawk,head,tail,wc,sort,uniq,cut,tr,tee,paste,comm,nl,tac,od,diff,cmp,patch,jq}"
        - "{tar,gzip,gunzip,base64,md5sum,sha1sum,sha256sum,date,id,whoami,uname,hostname,which,printenv,locale,dircolors,tput}"
        - "{git,git-*,python,python[23],python3.*,node,nodejs,npm,npx,npm-cli.js,npx-cli.js}"
        - "["
        - guard
  - id: system-directories
    priority: 100
    action: allow
    match:
      ops: read
      paths:
        - /{usr,bin,sbin,lib,lib32,lib64,etc,opt,proc,sys,nix/store,run/systemd/resolve}/**
        - ${PATH}/*
        # What a shell and npm read before anything else.
        - ~/.{bashrc,bash_profile,bash_login,bash_logout,bash_aliases,profile,zshrc,zshenv,zprofile,inputrc,npmrc}
  # After the rules that look for a secret in them.
  - id: git-configuration
    priority: 50
    action: allow
    match: {ops: read, paths: [~/.gitconfig, "${XDG_CONFIG_HOME}/git/**"]}
  # Names are not secret, and tools list each directory above the workspace.
  - id: list-directories
    priority: 50
    action: allow
    match: {ops: read, kinds: directory}

  - id: unlisted-program
    action: deny
    reason: the strict profile runs only the programs that it lists
    match: {ops: exec}
  - id: outside-workspace
    action: deny
    reason: the strict profile keeps to the workspace and temp
    match: {ops: [read, write, delete]}
