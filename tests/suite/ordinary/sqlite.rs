//! SQLite, used from both sides at once.

use crate::support::*;

/// Commits `count` rows, each numbered by the rows before it, and retries only "locked".
/// Slow writers that never wait keep spoiling each other's commits, so after a while they wait,
/// which lets one keep its pending lock.
const WRITER: &str = r#"
import sqlite3, sys, time
path, count, start = sys.argv[1], int(sys.argv[2]), time.monotonic()
while count:
    is_slow = time.monotonic() > start + 5
    db = sqlite3.connect(path, isolation_level=None, timeout=5 if is_slow else 0)
    try:
        db.execute("pragma synchronous = off")
        for _ in range(min(count, 5)):
            db.execute("insert into t select count(*), randomblob(3000) from t")
            count -= 1
    except sqlite3.OperationalError as error:
        if "database is locked" not in str(error): raise
    db.close()
    time.sleep(0.002 + time.time() % 0.007)
"#;

fn sqlite(fx: &Fixture, side: &Dir) -> Cmd {
    fx.command("sqlite3").arg(side.join("db"))
}

fn database(mode: &str) -> Fixture {
    let fx = Fixture::new();
    sqlite(&fx, &fx.workspace)
        .arg(format!("pragma journal_mode = {mode}; create table t(n unique, data)"))
        .ok();
    fx
}

fn writers_on_every_side_keep_every_commit(mode: &str) {
    let fx = database(mode);
    let (view, other) = (fx.mount([]), fx.mount([]));
    let sides = [&*view, &*view, &*other, &fx.workspace];
    let writers = sides.map(|side| {
        fx.command("python3")
            .args(["-SIc", WRITER, &side.text("db"), "100"])
            .timeout(patience())
            .spawn()
    });
    for writer in writers.map(Process::wait) {
        assert!(writer.status.success(), "{writer}");
    }
    for side in sides {
        let check = sqlite(&fx, side).args([
            "-cmd",
            ".timeout 5000",
            "pragma integrity_check; select count(*), max(n) from t",
        ]);
        assert_eq!(check.ok(), "ok\n400|399\n");
    }
}

#[test]
fn writers_with_a_rollback_journal_keep_every_commit() {
    writers_on_every_side_keep_every_commit("delete");
}

#[test]
fn writers_with_a_write_ahead_log_keep_every_commit() {
    writers_on_every_side_keep_every_commit("wal");
}

#[test]
fn a_write_ahead_log_serves_many_connections_on_one_side_and_none_on_the_other() {
    let fx = database("delete");
    let view = fx.mount([]);
    for (rows, this, other) in [("2\n", &*view, &fx.workspace), ("4\n", &fx.workspace, &*view)] {
        let mut connection = sqlite(&fx, this).spawn();
        connection
            .send("pragma journal_mode = wal; insert into t values (null, 1); select 'in';\n");
        connection.expect("in");
        sqlite(&fx, this).arg("insert into t values (null, 2)").ok();
        for options in [&[][..], &["-readonly"]] {
            let refused = sqlite(&fx, other).args(options).arg("select count(*) from t").fails();
            assert_contains(&refused.stderr, "database is locked");
        }
        // It leaves its log behind, for the other side to recover.
        connection.signal(Signal::KILL);
        connection.wait();
        assert_eq!(
            sqlite(&fx, other).args(["-cmd", ".timeout 5000", "select count(*) from t"]).ok(),
            rows
        );
    }
}

#[test]
fn a_transaction_that_the_host_crashed_in_is_rolled_back_in_the_view() {
    let fx = database("delete");
    let view = fx.mount([]);
    let mut reader = sqlite(&fx, &view).spawn();
    reader.send("select 'before', count(*) from t;\n");
    reader.expect("before|0");
    let mut writer = sqlite(&fx, &fx.workspace).spawn();
    writer.send("pragma cache_size = 1; begin; insert into t select value, randomblob(3000) from generate_series(1, 200); select 'spilled';\n");
    writer.expect("spilled");
    writer.signal(Signal::KILL);
    writer.wait();
    reader.send("select 'after', count(*) from t; pragma integrity_check;\n");
    reader.expect("after|0\nok");
}
