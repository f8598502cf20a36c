//! Hard links and symlinks: each name is judged as its own path.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::append;
use crate::support::*;

#[test]
fn names_that_the_host_linked_keep_their_own_verdicts_in_any_order_of_lookup() {
    let fx = Fixture::new();
    let orders = [
        ["open", "sealed", "hidden"],
        ["open", "hidden", "sealed"],
        ["sealed", "open", "hidden"],
        ["sealed", "hidden", "open"],
        ["hidden", "open", "sealed"],
        ["hidden", "sealed", "open"],
    ];
    let dir_name = |order: [&str; 3], listed: bool| format!("{}-{listed}", order.join("-"));
    let cases = || orders.into_iter().flat_map(|order| [(order, false), (order, true)]);
    for (order, listed) in cases() {
        let dir = fx.workspace.mkdir(dir_name(order, listed));
        dir.write("open", "a");
        fs::hard_link(dir.join("open"), dir.join("sealed")).unwrap();
        fs::hard_link(dir.join("open"), dir.join("hidden")).unwrap();
    }
    let view = fx.mount(["--deny-write", "sealed", "--deny-read", "hidden"]);
    for (order, listed) in cases() {
        let dir = Dir::at(view.join(dir_name(order, listed)));
        if listed {
            assert_eq!(dir.list(""), ["open", "sealed"]);
        }
        for name in order {
            assert_eq!(dir.has(name), name != "hidden", "{name} in {dir:?}");
        }
        assert_eq!(dir.read("sealed"), "a");
        let _writer = File::options().write(true).open(dir.join("open")).unwrap();
        assert_errno(append(dir.join("sealed"), "x"), Errno::ACCESS);
        assert_errno(rustix::fs::chmod(dir.join("sealed"), 0o600.into()), Errno::ACCESS);
        assert_errno(fs::hard_link(dir.join("sealed"), dir.join("copy")), Errno::ACCESS);
        assert_errno(fs::read(dir.join("hidden")), Errno::NOENT);
        append(dir.join("open"), "b").unwrap();
        assert_eq!(dir.read("sealed"), "ab");
    }
}

#[test]
fn a_tracked_denied_name_stays_unreadable_beside_a_readable_link() {
    let fx = Fixture::new();
    fx.workspace.write("a.pem", "key");
    fx.commit_all(&fx.workspace);
    fs::hard_link(fx.workspace.join("a.pem"), fx.workspace.join("plain")).unwrap();
    let view = fx.mount(["--deny-read", "*.pem"]);
    for _ in 0..2 {
        assert_eq!(view.read("plain"), "key");
        assert_errno(fs::read(view.join("a.pem")), Errno::ACCESS);
    }
}

#[test]
fn a_link_made_in_the_view_is_the_same_file_at_once() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    view.write("a", "one");
    fs::hard_link(view.join("a"), view.join("b")).unwrap();
    assert_eq!(view.read("b"), "one");
    append(view.join("a"), " two").unwrap();
    view.chmod("a", 0o600);
    let b = view.stat("b");
    assert_eq!((b.ino(), b.nlink()), (view.stat("a").ino(), 2));
    assert_eq!((b.len(), b.mode() & 0o777), (7, 0o600));
    fs::remove_file(view.join("a")).unwrap();
    assert_eq!((view.stat("b").nlink(), view.read("b")), (1, "one two".into()));
}

#[test]
fn a_link_outlives_the_name_by_which_it_was_first_seen() {
    let fx = Fixture::new();
    fx.workspace.write("first/a", "content").mkdir("second");
    fs::hard_link(fx.workspace.join("first/a"), fx.workspace.join("second/b")).unwrap();
    let view = fx.mount([]);
    assert_eq!(view.stat("first/a").ino(), view.stat("second/b").ino());
    fs::remove_dir_all(fx.workspace.join("first")).unwrap();
    assert_eq!(view.read("second/b"), "content");
    view.chmod("second/b", 0o600);
}

#[test]
fn a_symlink_reads_back_verbatim() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    for (name, target) in [("a", "../..//x/./y/"), ("b", "/no/such/file"), ("c", "c")] {
        view.symlink(name, target);
        for side in [&*view, &fx.workspace] {
            assert_eq!(fs::read_link(side.join(name)).unwrap().as_os_str(), target);
        }
    }
    assert_errno(fs::read(view.join("c")), Errno::LOOP);
}

#[test]
fn every_hop_of_a_symlink_is_judged_where_it_lies() {
    let fx = Fixture::new();
    fx.workspace.write("hidden/token", "secret").write("sealed/file", "kept").write("plain", "");
    fx.workspace.symlink("hidden/out", "../plain").symlink("by-host", "hidden/token");
    let view = fx.mount(["--deny-read", "./hidden", "--deny-write", "./sealed"]);
    view.symlink("to-hidden", "hidden").symlink("through", "hidden/out");
    view.symlink("to-sealed", "sealed/file").symlink("dangling", "sealed/new");
    for name in ["by-host", "to-hidden/token", "through"] {
        assert_errno(fs::read(view.join(name)), Errno::NOENT);
    }
    assert_errno(fs::write(view.join("to-sealed"), "x"), Errno::ACCESS);
    assert_errno(fs::write(view.join("dangling"), "x"), Errno::ACCESS);
    assert_eq!(view.read("to-sealed"), "kept");
    assert_eq!(fs::read_link(view.join("by-host")).unwrap(), Path::new("hidden/token"));
}

#[test]
fn changing_a_symlink_leaves_its_target_alone() {
    let fx = Fixture::new();
    fx.root.write("canary", "canary");
    fx.workspace.symlink("link", fx.root.join("canary"));
    let changed = || (fx.root.stat("canary").ctime(), fx.root.stat("canary").ctime_nsec());
    let before = changed();
    let view = fx.mount([]);
    fx.sh("touch -h -d @1000 link; chown -h $UID link; ln -P link twin").dir(&view).ok();
    assert_eq!(fx.workspace.stat("twin").mtime(), 1000);
    assert!(fx.workspace.stat("twin").is_symlink());
    assert_eq!(changed(), before);
}

#[test]
fn renaming_a_link_onto_its_twin_keeps_both() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    view.write("a", "text");
    fs::hard_link(view.join("a"), view.join("b")).unwrap();
    fs::rename(view.join("a"), view.join("b")).unwrap();
    assert_eq!([view.read("a"), view.read("b")], ["text"; 2]);
}

#[test]
fn a_tracked_denied_symlink_does_not_tell_its_target() {
    let fx = Fixture::new();
    fx.workspace.symlink("a.pem", "secret-place");
    fx.commit_all(&fx.workspace);
    let view = fx.mount(["--deny-read", "*.pem"]);
    assert!(view.stat("a.pem").is_symlink());
    assert_errno(fs::read_link(view.join("a.pem")), Errno::ACCESS);
}
