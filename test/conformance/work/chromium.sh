# A page from a server of the tree's own, in a browser that keeps its sandbox.
echo '<p id=p></p><script>p.textContent = 6 * 7</script>' >index.html
python3 -m http.server --bind 127.0.0.1 8000 2>/dev/null &
trap 'kill $!' EXIT
until (: </dev/tcp/127.0.0.1/8000) 2>/dev/null; do sleep 0.1; done
browse() {
	chromium --headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update --disable-sync \
		--host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' "$@" http://127.0.0.1:8000/
}
browse --dump-dom | grep '>42<'
echo step script
browse --screenshot=page.png
[ -s page.png ]
echo step screenshot
