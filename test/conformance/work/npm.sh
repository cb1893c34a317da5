# An install from npm's cache, with an install script and a native program.
export npm_config_update_notifier=false # that look-up would ask, as any host does
npm ci --offline --no-audit --no-fund
echo step install
npm pkg set name=app version=1.0.0 scripts.build='tsc --lib es5,dom main.ts && esbuild --minify --outfile=out.js main.js'
echo 'const answer: number = 42; console.log(answer)' >main.ts
npm run build
[ "$(node out.js)" = 42 ]
echo step build
npm pack --offline
tar tf app-1.0.0.tgz package/out.js
echo step pack
