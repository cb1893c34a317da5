# A new crate with a procedural macro and a build script that compiles C.
cargo new -q --offline app
cd app
mkdir .cargo
cat >.cargo/config.toml <<'END'
source.crates-io.replace-with = "packaged"
source.packaged.directory = "/usr/share/cargo/registry"
END
cat >>Cargo.toml <<'END'
serde = { version = "1", features = ["derive"] }
serde_json = "1"
[build-dependencies]
cc = "1"
END
echo 'int answer(void) { return 42; }' >answer.c
echo 'fn main() { cc::Build::new().file("answer.c").compile("answer") }' >build.rs
cat >src/main.rs <<'END'
#[derive(serde::Serialize)]
struct Reply { answer: i32 }
extern "C" { fn answer() -> i32; }
fn reply() -> String { serde_json::to_string(&Reply { answer: unsafe { answer() } }).unwrap() }
fn main() { println!("{}", reply()) }
#[test]
fn replies() { assert!(reply().contains("42")) }
END
[ "$(cargo run --offline)" = '{"answer":42}' ]
echo step run
cargo test --offline
echo step test
cargo clean --offline
echo step clean
