//! The control socket as any client meets it.

use super::*;

#[test]
fn the_client_in_the_manual_works() {
    let manual = include_str!("../../../docs/protocol.md");
    let client = manual.split("```python\n").nth(1).unwrap().split("```").next().unwrap();
    let fx = Fixture::new();
    fx.workspace.write("README.md", "# Title\ntext\n");
    let _view = fx.mount(["--name", "agent"]);
    let printed = fx.command("python3").args(["-c", client, "agent"]).ok();
    assert_eq!(printed, "# Title\nnot-found\n");
}

#[test]
fn a_bad_message_gets_an_error_and_the_connection_goes_on() {
    let fx = Fixture::new();
    let _view = fx.mount([]);
    let mut client = Rpc::to(&fx, "project");
    let request = |rest: &str| format!(r#"{{"jsonrpc":"2.0","id":"x",{rest}}}"#).into_bytes();
    for (message, code, id) in [
        (b"not json".to_vec(), -32700, Value::Null),
        (b"\xff\xfe".to_vec(), -32700, Value::Null),
        (vec![b'['; 100_000], -32700, Value::Null),
        (b"[]".to_vec(), -32600, Value::Null),
        (br#"{"id":"x","method":"hello"}"#.to_vec(), -32600, "x".into()),
        (request(r#""method":"explode""#), -32601, "x".into()),
        (request(r#""method":"deny""#), -32602, "x".into()),
        (request(r#""method":"deny","params":{"axis":"deny","pattern":"a"}"#), -32602, "x".into()),
        (request(r#""method":"stat","params":{"path":"a","typo":1}"#), -32602, "x".into()),
        (request(r#""method":"stat","params":{"path":"a\u0000"}"#), -32602, "x".into()),
        (request(r#""method":"deny","params":{"axis":"read","pattern":""}"#), -32000, "x".into()),
    ] {
        client.send([&message[..], b"\r\n"].concat());
        let reply = client.receive().unwrap();
        assert_eq!(
            json!([reply["jsonrpc"], reply["error"]["code"], reply["id"]]),
            json!(["2.0", code, id]),
            "{reply}"
        );
    }
    client.send("{\"jsonrpc\":\"2.0\",\"method\":\"freeze\"}\n");
    let hello = client.call("hello", Value::Null);
    assert_eq!(json!([hello["result"]["protocol"], hello["result"]["frozen"]]), json!([1, true]));
}

#[test]
fn oversized_half_sent_and_stalled_clients_do_not_hold_up_others() {
    let fx = Fixture::new();
    fx.workspace.write("a", "a").write("big", "x".repeat(1 << 20));
    let view = fx.mount([]);
    let mut watcher = Rpc::to(&fx, "project");
    watcher.call("watch", json!({}));

    let mut oversized = Rpc::to(&fx, "project");
    assert!(oversized.0.get_mut().write_all(&vec![b' '; 8 << 20]).is_err());
    assert_contains(&oversized.receive().unwrap()["error"]["message"].to_string(), "at most");
    let mut cut_short = Rpc::to(&fx, "project");
    cut_short.send(r#"{"jsonrpc":"2.0","id":1,"method":"freeze"}"#);
    cut_short.0.get_ref().shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!(cut_short.receive().unwrap()["error"]["code"], -32600);

    let mut deaf = Rpc::to(&fx, "project");
    deaf.send(
        "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"read\",\"params\":{\"path\":\"big\"}}\n"
            .repeat(9),
    );
    let stall = |_| {
        let mut client = Rpc::to(&fx, "project");
        client.send("{\"jsonrpc\":");
        client
    };
    let mut stalled = Vec::from_iter((0..200).map(stall));
    view.write("a", "the mount goes on");
    fx.cli("deny read a").ok();
    assert!(!view.has("a"));
    while stalled[0].receive().is_some() {}
    assert_eq!(watcher.next("refused")["path"], fx.workspace.text("a"));
}
