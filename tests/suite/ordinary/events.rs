//! Following the host, with its events and without them.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::thread::sleep;
use std::time::Duration;

use rustix::fs::inotify;

use super::{in_namespace, settle, while_repeating};
use crate::support::*;

/// Caches what `$host/$1` holds, changes it in every way, and expects the view to follow.
const FOLLOWS: &str = r#"
    follows() {
        local h=$host/$1 v=$view/$1 under=${2-$host/$1}
        echo old > $under/kept; touch $under/gone; ln -s kept $under/link
        soon lists $v "gone kept link"; holds $v/link old; [ ! -e $v/new ]
        echo longer > $under/kept; rm $under/gone; echo new > $under/new; ln -sfn new $under/link
        soon lists $v "kept link new"; soon holds $v/link new; soon [ ! -e $v/gone ]
        sized() { [ $(stat -c %s $v/kept) = 7 ]; }; soon sized; holds $v/kept longer
    }
"#;

#[test]
fn a_view_without_watches_still_follows_the_host() {
    for limit in ["echo 0 > max_fanotify_groups", "echo 2 > max_fanotify_marks"] {
        let script = format!(
            "{FOLLOWS} (cd /proc/sys/user; {limit}); mkdir $host/{{a,b,c}}; serve; follows a; follows b; follows c"
        );
        in_namespace(&Fixture::new(), &script).ok();
    }
}

#[test]
fn a_workspace_that_sends_no_events_is_followed() {
    let script = "mkdir real; bindfs --no-allow-other -o attr_timeout=0,entry_timeout=0 real $host; serve; follows . real";
    in_namespace(&Fixture::new(), &format!("{FOLLOWS}{script}")).ok();
}

#[test]
fn a_filesystem_that_comes_and_goes_under_the_workspace_is_followed() {
    let script = "
        mkdir $host/dir; echo under > $host/dir/kept; serve
        lists $view/dir kept; holds $view/dir/kept under; [ ! -e $view/dir/link ]
        mount -t tmpfs over $host/dir
        soon lists $view/dir ''; follows dir
        # The daemon closes a file a moment after the program has.
        soon umount $host/dir
        soon lists $view/dir kept; soon [ ! -e $view/dir/new ]; holds $view/dir/kept under";
    in_namespace(&Fixture::new(), &format!("{FOLLOWS}{script}")).ok();
}

#[test]
fn events_that_overflow_the_queue_are_made_up_for() {
    let fx = Fixture::new();
    fx.workspace.write("dir/kept", "old").write("dir/gone", "").mkdir("flood");
    let idle: Vec<_> = (0..200).map(|number| format!("idle/{number}/file")).collect();
    idle.iter().for_each(|path| _ = fx.workspace.write(path, "old"));
    let view = fx.mount([]);
    let held: Vec<_> = idle.iter().map(|path| File::open(view.join(path)).unwrap()).collect();
    assert_eq!(
        (view.list("dir").len(), view.list("flood").len(), view.has("dir/new")),
        (2, 0, false)
    );
    let queue: usize =
        Dir::at("/proc/sys/fs/fanotify").read("max_queued_events").trim().parse().unwrap();
    view.daemon().signal(Signal::STOP);
    fx.workspace.write("flood/0", "");
    for name in 0..queue {
        let [from, to] = [name, name + 1].map(|name| fx.workspace.join(format!("flood/{name}")));
        fs::rename(from, to).unwrap();
    }
    fx.workspace.write("dir/kept", "longer").write("dir/new", "");
    fs::remove_file(fx.workspace.join("dir/gone")).unwrap();
    view.daemon().signal(Signal::CONT);
    eventually("it catches up", || {
        view.has("dir/new")
            && !view.has("dir/gone")
            && view.stat("dir/kept").len() == 6
            && view.list("dir") == ["kept", "new"]
    });
    // The watches must work again afterwards.
    sleep(Duration::from_millis(200));
    assert!(held.iter().all(|file| held_text(file) == "old"));
    idle.iter().for_each(|path| _ = fx.workspace.write(path, "new"));
    eventually("open files follow", || held.iter().all(|file| held_text(file) == "new"));
    assert_eq!((view.list("dir").len(), view.stat("dir/kept").len()), (2, 6));
    fx.workspace.write("dir/kept", "").write("dir/later", "");
    eventually("it follows", || view.list("dir").len() == 3 && view.stat("dir/kept").len() == 0);
}

/// The first read races with the invalidations that the edit causes, and no `stat` comes before it.
#[test]
fn a_file_that_the_host_has_just_resized_is_read_to_its_exact_end() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    let host = File::create(fx.workspace.join("file")).unwrap();
    let mut buffer = vec![0; 1 << 20];
    for round in 0..400 * effort() {
        let size = [300_001, 20, 280_000, 5000, 7][round % 5];
        host.set_len(size as u64).unwrap();
        host.write_all_at(b"end", size as u64 - 3).unwrap();
        sleep(Duration::from_micros(round as u64 * 37 % 400));
        let length = File::open(view.join("file")).unwrap().read(&mut buffer).unwrap();
        assert_eq!((length, &buffer[size - 3..size]), (size, &b"end"[..]), "round {round}");
    }
}

/// Neither call asks the daemon for the size.
#[test]
fn a_file_that_the_host_has_just_resized_is_copied_to_its_exact_end() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    for round in 0..12 * effort() {
        let name = round.to_string();
        fx.workspace.write(&name, "x");
        let _held =
            File::options().read(true).write(round % 2 == 0).open(view.join(&name)).unwrap();
        for (step, size) in [1000, 1, 5000, 300_000, 200_000, 7, 0, 9000].into_iter().enumerate() {
            let content = step.to_string().repeat(size);
            fx.workspace.write(&name, &content);
            sleep(Duration::from_micros((round * step) as u64 * 370 % 8000));
            let sends = (round / 2 + step) % 2 == 0;
            copy_in_kernel(&File::open(view.join(&name)).unwrap(), &view, sends);
            assert!(fx.workspace.read("copy") == content, "round {round}, size {size}");
        }
    }
}

/// Every open makes the kernel discard the size that another's read is about to bring.
#[test]
fn a_file_that_the_host_has_just_shortened_is_sent_unpadded_while_others_open_it() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    for round in 0..40 * effort() {
        let name = round.to_string();
        fx.workspace.write(&name, "x".repeat(3000));
        assert_eq!(view.stat(&name).len(), 3000);
        // Opening a descriptor anew looks up no name, which would bring the size.
        let held = File::open(view.join(&name)).unwrap();
        let reopen = || File::open(format!("/proc/self/fd/{}", held.as_raw_fd())).unwrap();
        fx.workspace.write(&name, "short");
        while_repeating(|_| drop(reopen()), || copy_in_kernel(&reopen(), &view, true));
        assert!(fx.workspace.read("copy") == "short", "round {round}");
    }
}

#[test]
fn a_file_that_was_open_before_the_host_resized_it_is_soon_copied_to_its_exact_end() {
    let fx = Fixture::new();
    fx.workspace.write("watched", "x").write("polled", "x");
    fs::hard_link(fx.workspace.join("polled"), fx.workspace.join("link")).unwrap();
    let view = fx.mount([]);
    for (name, sends) in
        [("watched", false), ("watched", true), ("polled", false), ("polled", true)]
    {
        let file = File::options().read(true).write(true).open(view.join(name)).unwrap();
        for size in [5000, 300_000, 7, 300_000, 1] {
            let content = "x".repeat(size);
            fx.workspace.write(name, &content);
            eventually(name, || {
                copy_in_kernel(&file, &view, sends);
                fx.workspace.read("copy") == content
            });
        }
    }
}

#[test]
fn the_end_of_an_open_file_follows_a_host_that_shortens_it_and_goes_on_appending() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    view.write("log", "x".repeat(100_000));
    let mut file = File::options().read(true).write(true).open(view.join("log")).unwrap();
    let host = File::options().write(true).open(fx.workspace.join("log")).unwrap();
    for size in 10..14 {
        host.set_len(size).unwrap();
        settle(&fx, &view);
        // An invalidation that is still to come can spoil one answer.
        assert!((0..5).any(|_| file.seek(SeekFrom::End(0)).unwrap() == size), "{size}");
    }
}

#[test]
fn a_lock_brings_the_size_of_a_file_that_the_host_has_extended() {
    let fx = Fixture::new();
    fx.workspace.write("file", "x");
    let view = fx.mount([]);
    let file = File::options().read(true).write(true).open(view.join("file")).unwrap();
    for round in 1..20 {
        let content = round.to_string().repeat(round * 1000);
        fx.workspace.write("file", &content);
        file.lock().unwrap();
        copy_in_kernel(&file, &view, round % 2 == 0);
        file.unlock().unwrap();
        assert!(fx.workspace.read("copy") == content, "round {round}");
    }
}

/// Makes `copy` in the view, by `sendfile` or by `copy_file_range`.
fn copy_in_kernel(from: &File, view: &Dir, sends: bool) {
    let (to, mut at) = (File::create(view.join("copy")).unwrap(), 0);
    let mut step = || match sends {
        true => rustix::fs::sendfile(&to, from, Some(&mut at), 1 << 20),
        false => rustix::fs::copy_file_range(from, Some(&mut at), &to, None, 1 << 20),
    };
    while step().unwrap() > 0 {}
}

/// All of a short file, without a `stat` that would make the kernel look again.
fn held_text(file: &File) -> String {
    let mut buffer = [0; 64];
    let length = file.read_at(&mut buffer, 0).unwrap();
    String::from_utf8_lossy(&buffer[..length]).into()
}

#[test]
fn an_open_file_follows_the_host_whatever_becomes_of_its_name() {
    let changes = [
        "mv file file.1",
        "mv file unseen/",
        "rm file",
        "touch new; mv new file",
        "ln file unseen/link; rm file",
    ];
    for change in changes {
        let fx = Fixture::new();
        fx.workspace.write("file", "old").mkdir("unseen");
        let view = fx.mount([]);
        let host = File::options().write(true).open(fx.workspace.join("file")).unwrap();
        let file = File::open(view.join("file")).unwrap();
        fx.sh(change).ok();
        for text in ["new", "newer", "later"] {
            sleep(Duration::from_millis(60));
            held_text(&file);
            host.write_all_at(text.as_bytes(), 0).unwrap();
            eventually(change, || held_text(&file) == text);
        }
    }
}

#[test]
fn an_open_file_follows_a_rewrite_that_raises_no_event() {
    let follows = r#"
        exec 3< $view/file
        held() { [ $(python3 -c 'import os; print(os.pread(3, 3, 0).decode())') = $1 ]; }
        held old; printf new 1<> $host/$name; soon held new"#;
    for set_up in [
        "name=file; echo 0 > /proc/sys/user/max_fanotify_groups",
        "name=unseen/link; mkdir $host/unseen; ln $host/file $host/$name",
    ] {
        let script = format!("printf old > $host/file; {set_up}; sleep 0.1; serve{follows}");
        in_namespace(&Fixture::new(), &script).ok();
    }
}

#[test]
fn a_log_that_the_host_rotates_goes_on_growing_under_its_new_name() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    let log = File::create(view.join("log")).unwrap();
    fs::rename(fx.workspace.join("log"), fx.workspace.join("log.1")).unwrap();
    settle(&fx, &view);
    assert_eq!(view.stat("log.1").len(), 0);
    log.write_all_at(b"line", 0).unwrap();
    assert_eq!(view.stat("log.1").len(), 4);
}

#[test]
fn large_reads_go_on_while_the_host_edits_the_file() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    let host = File::create(fx.workspace.join("large")).unwrap();
    host.set_len(32 << 20).unwrap();
    let edit = |round: u64| {
        host.write_all_at(b"x", round * 4099 % (32 << 20)).unwrap();
        fx.workspace.write("neighbour", round.to_string());
        sleep(Duration::from_micros(200));
    };
    let read = "for reader in 1 2 3 4 5 6; do cat large | wc -c & done; wait";
    let sizes = while_repeating(edit, || fx.sh(read).dir(&view).ok());
    assert_eq!(sizes, "33554432\n".repeat(6));
}

#[test]
fn a_watcher_in_the_view_hears_of_the_hosts_edits_but_not_of_hidden_ones() {
    let fx = Fixture::new();
    fx.workspace.write("src/edited", "").write("src/replaced", "").write("src/hidden", "");
    let view = fx.mount(["--deny-read", "hidden"]);
    let watcher =
        inotify::init(inotify::CreateFlags::NONBLOCK | inotify::CreateFlags::CLOEXEC).unwrap();
    let changes =
        inotify::WatchFlags::MODIFY | inotify::WatchFlags::CREATE | inotify::WatchFlags::MOVED_TO;
    inotify::add_watch(&watcher, view.join("src"), changes).unwrap();
    fx.workspace
        .write("src/hidden", "x")
        .write("src/edited", "x")
        .write("src/made", "")
        .write("temporary", "");
    fs::rename(fx.workspace.join("temporary"), fx.workspace.join("src/replaced")).unwrap();
    let before = fx.workspace.stat("src/edited").modified().unwrap();
    view.write("src/own", "");

    let mut buffer = [MaybeUninit::uninit(); 4096];
    let (mut events, mut heard) = (inotify::Reader::new(&watcher, &mut buffer), Vec::new());
    eventually("it hears of each", || {
        while let Ok(event) = events.next() {
            heard.extend(event.file_name().map(|name| name.to_string_lossy().into_owned()));
        }
        ["edited", "made", "replaced", "own"].iter().all(|name| heard.iter().any(|it| it == name))
    });
    assert!(!heard.contains(&"hidden".to_owned()));
    assert_eq!(fx.workspace.stat("src/edited").modified().unwrap(), before);
}

#[test]
fn a_program_written_in_the_view_runs_at_once_there_and_soon_on_the_host() {
    let script = r#"
        for round in {1..40}; do
            cp /bin/true $view/$round; $view/$round; soon $host/$round
            soon cp /bin/false $host/$round; if $view/$round; then exit 1; else [ $? = 1 ]; fi
            soon cp /bin/true $view/$round; $view/$round
        done"#;
    in_namespace(&Fixture::new(), &format!("serve{script}")).ok();
}
