//! Fuzzing the control socket of a real session.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::support::*;

/// The methods that answer once, with their parameters.
const METHODS: &[(&str, &[&str])] = &[
    ("hello", &[]),
    ("allow", &["axis", "pattern", "cwd"]),
    ("deny", &["axis", "pattern", "cwd"]),
    ("drop", &["axis", "pattern", "cwd"]),
    ("lift", &["pattern", "cwd"]),
    ("set", &["axis", "base"]),
    ("freeze", &[]),
    ("thaw", &[]),
    ("reload", &[]),
    ("why", &["paths"]),
    ("filter", &["paths"]),
    ("show", &["format"]),
    ("log", &[]),
    ("answer", &["ask", "answer"]),
    ("read", &["path", "offset", "limit"]),
    ("bytes", &["path", "offset", "length"]),
    ("stat", &["path"]),
    ("list", &["path"]),
];
const PIECES: &[&str] = &[
    "file", "dir", "loop", "fifo", "secret", "/", "/", ".", "..", "~", "*", "**", "?", "[", "]",
    "[!", "{", "}", ",", "\\", "-", "\0", "\n", "é", "\u{202e}", "İ",
];

fn text() -> impl Strategy<Value = Value> {
    let repeats = select(&[1, 1, 1, 1, 1, 1, 1, 70, 3000][..]);
    (vec(select(PIECES), 0..5), repeats)
        .prop_map(|(pieces, times)| pieces.concat().repeat(times).into())
}

fn number() -> impl Strategy<Value = Value> {
    select(&[0, 1, 2, 5000, 5001, 1 << 21, 1 << 32, i64::MAX as u64, u64::MAX][..])
        .prop_map(Value::from)
}

fn parameter(name: &'static str) -> BoxedStrategy<(&'static str, Value)> {
    let one_of = |words: &'static [&str]| select(words).prop_map(Value::from).boxed();
    let fitting = match name {
        "axis" => one_of(&["read", "write"]),
        "base" => one_of(&["deny", "workspace", "all"]),
        "format" => one_of(&["text", "json", "prompt"]),
        "answer" => one_of(&["once", "no"]),
        "paths" => vec(text(), 0..4).prop_map(Value::from).boxed(),
        "ask" | "offset" | "limit" | "length" => number().boxed(),
        _ => text().boxed(),
    };
    let odd = select(vec![
        json!(null),
        json!(-1),
        json!(1e308),
        json!([[]]),
        json!({"": {}}),
        json!([255, 0]),
    ]);
    prop_oneof![20 => fitting, 2 => odd, 1 => text()].prop_map(move |value| (name, value)).boxed()
}

/// A request that is well formed, or has a few bytes wrong.
fn line() -> impl Strategy<Value = Vec<u8>> {
    let request = select(METHODS).prop_flat_map(|(method, names)| {
        names.iter().copied().map(parameter).collect::<Vec<_>>().prop_map(move |params| {
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": Value::from_iter(params)})
        })
    });
    let damage = prop_oneof![3 => Just(Vec::new()), 1 => vec(any::<(Index, u8)>(), 1..4)];
    (request, damage).prop_map(|(request, damage)| {
        let mut line = request.to_string().into_bytes();
        damage.into_iter().for_each(|(at, byte)| *at.get_mut(&mut line) = byte);
        line
    })
}

#[test]
fn no_request_stops_a_session_or_reads_a_denied_file() {
    let fx = Fixture::new();
    fx.workspace
        .write("file", "one\ntwo\n")
        .write("secret", "canary")
        .symlink("loop", "loop")
        .mkdir("dir");
    fx.sh("mkfifo fifo").ok();
    let _view = fx.mount(["--name", "fuzzed", "--deny-read", "secret"]);
    let config = Config {
        cases: 40 * effort() as u32,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_time: 30_000,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&vec(line(), 1..20), |lines| {
        let mut socket = UnixStream::connect(fx.runtime.join("axisfs/fuzzed.sock"))?;
        socket.set_read_timeout(Some(patience() / 2))?;
        let mut requests = lines.join(&b'\n');
        requests.extend(b"\n{\"jsonrpc\":\"2.0\",\"id\":\"last\",\"method\":\"hello\"}\n");
        let mut sending = socket.try_clone()?;
        std::thread::spawn(move || {
            sending.write_all(&requests).and(sending.shutdown(Shutdown::Write))
        });
        let mut replies = String::new();
        socket.read_to_string(&mut replies)?;
        prop_assert!(!replies.contains("canary") && !replies.contains("Y2FuYXJ5"));
        let replies: Vec<Value> =
            replies.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        prop_assert!(
            replies.iter().all(|it| it.get("result").is_some() != it.get("error").is_some())
        );
        prop_assert!(
            replies.last().is_some_and(|it| it["id"] == "last" && it["result"]["name"] == "fuzzed")
        );
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
