//! Trees, files and names at the edges of what a filesystem holds.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::{Duration, SystemTime};

use super::{daemon_status, in_namespace, in_roots_namespace};
use crate::support::*;

#[test]
fn a_very_large_directory_is_listed_and_removed_whole() {
    let (fx, count) = (Fixture::new(), 8000 * effort());
    let names =
        |dir: &Dir| (0..count).map(|name| dir.join(format!("big/{name}"))).collect::<Vec<_>>();
    fx.workspace.mkdir("big");
    names(&fx.workspace).iter().for_each(|path| _ = File::create(path).unwrap());
    let view = fx.mount([]);
    assert!(view.list("big") == fx.workspace.list("big"));
    fx.command("rm").arg("-r").arg(view.join("big")).timeout(patience()).ok();
    assert!(!fx.workspace.has("big"));
}

/// A remount makes the kernel forget every name of that one filesystem.
#[test]
#[ignore = "needs root"]
fn memory_follows_what_the_kernel_holds() {
    let (fx, count) = (Fixture::new(), 40_000 * effort());
    rustix::mount::mount(
        "tree",
        &*fx.workspace,
        "tmpfs",
        rustix::mount::MountFlags::empty(),
        c"nr_inodes=0",
    )
    .unwrap();
    for directory in 0..count / 100 {
        let directory = fx.workspace.mkdir(format!("{}/{directory}", directory / 100));
        (1..100).for_each(|name| _ = File::create(directory.join(format!("file-{name}"))).unwrap());
    }
    let view = fx.mount([]);
    let memory = || daemon_status(&view, "RssAnon") * 1024;
    let idle = memory();
    let found = fx.sh("find . -size -9 | wc -l").dir(&view).timeout(patience()).ok();
    assert!(found.trim().parse::<usize>().unwrap() > count);
    let grown = memory() - idle;
    assert!(grown < count * 400, "{grown} bytes for {count} entries");
    fx.command("mount").args(["-i", "-o", "remount"]).arg(&**view).ok();
    eventually_within(patience(), "memory falls and settles", || {
        let before = memory();
        std::thread::sleep(Duration::from_millis(20 * effort() as u64));
        before < idle + (grown * 3 / 5).min(grown / 10 + (4 << 20)) && memory() == before
    });
    println!("{count} entries: {idle} bytes idle, {} held, {} forgotten", idle + grown, memory());
}

#[test]
fn names_that_were_absent_are_forgotten_with_their_directory() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    let probe_and_remove = |round: usize| {
        let dir = view.mkdir("dir");
        (0..500).for_each(|name| assert!(!dir.has(format!("{round}-{name:0240}"))));
        fs::remove_dir(&dir).unwrap();
        daemon_status(&view, "RssAnon")
    };
    let kib: Vec<_> = (0..24).map(probe_and_remove).collect();
    assert!(kib[23] < kib[3] + 1500, "2,400 KiB of names have come and gone: {kib:?}");
}

#[test]
fn a_tree_deeper_than_the_longest_path_works_and_is_judged() {
    const DESCEND: &str = "
import os
for _ in range(60):
    os.makedirs('d' * 200, exist_ok=True); os.chdir('d' * 200)
";
    let fx = Fixture::new();
    let python = |dir: &Dir, script: &str| {
        fx.command("python3").args(["-SIc", &format!("{DESCEND}{script}")]).dir(dir).ok()
    };
    let view = fx.mount(["--deny-read", "*.pem"]);
    python(
        &view,
        "open('a', 'w').write('deep'); os.rename('a', 'b'); os.link('b', 'c'); os.chmod('c', 0o600)",
    );
    python(&fx.workspace, "open('key.pem', 'w')");
    let seen = python(
        &view,
        "print(sorted(os.listdir()), open('c').read(), os.path.exists('key.pem'), len(os.getcwd()) > 12000)",
    );
    assert_eq!(seen, "['b', 'c'] deep False True\n");
    python(&fx.workspace, "os.remove('key.pem')");
    fx.sh("mv d* top; rm -r top").dir(&view).ok();
    assert_eq!(fx.workspace.list(""), [""; 0]);
}

#[test]
fn any_bytes_make_a_name_up_to_the_longest() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    let every: Vec<u8> = (1..=255).map(|byte| if byte == b'/' { 0xFF } else { byte }).collect();
    let name = OsStr::from_bytes(&every);
    view.write(name, "odd");
    assert_eq!(fx.workspace.read(name), "odd");
    assert_eq!(fs::read_dir(&view).unwrap().next().unwrap().unwrap().file_name(), name);
    assert_errno(fs::write(view.join("n".repeat(256)), ""), Errno::NAMETOOLONG);
}

#[test]
fn a_sparse_file_reaches_past_four_gibibytes() {
    const FAR: u64 = (5 << 30) + 1;
    let fx = Fixture::new();
    let view = fx.mount([]);
    File::create(view.join("sparse")).unwrap().write_all_at(b"far", FAR).unwrap();
    fx.sh("cp sparse copy").dir(&view).ok();
    for path in [view.join("sparse"), fx.workspace.join("copy")] {
        let (file, mut content) = (File::open(path).unwrap(), [1; 4]);
        file.read_exact_at(&mut content, FAR - 1).unwrap();
        let stat = file.metadata().unwrap();
        assert_eq!((&content, stat.len(), stat.blocks() < 1000), (b"\0far", FAR + 3, true));
    }
}

#[test]
fn times_before_1970_and_after_2038_are_kept_to_the_nanosecond() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    let epoch = SystemTime::UNIX_EPOCH;
    let times = [
        epoch - Duration::new(1_000_000_000, 250),
        epoch - Duration::new(0, 1),
        epoch + Duration::new(1 << 33, 7),
    ];
    for (name, time) in times.into_iter().enumerate() {
        let name = name.to_string();
        File::create(view.join(&name)).unwrap().set_modified(time).unwrap();
        assert_eq!(
            [&view, &fx.workspace].map(|side| side.stat(&name).modified().unwrap()),
            [time; 2]
        );
    }
}

#[test]
fn a_workspace_spans_filesystems_whose_inode_numbers_collide() {
    let script = r#"
        for name in a b; do mkdir $host/$name; mount -t tmpfs $name $host/$name; echo $name > $host/$name/file; done
        [ $(stat -c %i $host/a/file) = $(stat -c %i $host/b/file) ]
        serve; cd $view
        [ $(stat -c %i a/file) != $(stat -c %i b/file) ]; holds a/file a; holds b/file b
        [ $(stat -fc %b a) = $(stat -fc %b $host/a) ]
        cp a/file b/copy; mv a/file moved; if ln moved b/link 2> /dev/null; then false; fi
        holds $host/b/copy a; holds $host/moved a; lists a ''"#;
    in_namespace(&Fixture::new(), script).ok();
}

#[test]
#[ignore = "needs root"]
fn another_spelling_is_the_same_file_and_gets_past_no_deny_where_case_is_folded() {
    let script = r#"
        at=$host/$0; mkdir -p $at; truncate -s 4m disk; mkntfs -FQq disk 2> /dev/null
        start() { serve --deny-read ./$0/secrets --deny-read '*.pem' --deny-write ./$0/docs/locked; }
        if [ $1 = unmounted ]; then start; lists $view/$0 ''; fi
        lowntfs-3g -o ignore_case disk $at
        if [ $1 = empty ]; then start; fi
        mkdir $at/{secrets,docs}; echo canary | tee $at/{secrets/key,.env,docs/locked,a.pem} > /dev/null
        if [ $1 = filled ]; then start; fi
        if [ $2 = service ] && axisfs files read $0/SECRETS/key > /dev/null; then false; fi
        soon holds $view/$0/Docs/Locked canary; cd $view/$0
        axisfs files read $0/DOCS/locked > /dev/null
        for name in SECRETS/key Secrets .ENV A.PEM; do [ ! -e $name ]; done
        for attempt in 'echo > DOCS/Locked' 'rm -f docs/LOCKED' 'mv DOCS other' 'echo > .Env' 'ln Docs/LOCKED x'; do
            if (eval "$attempt") 2> /dev/null; then false; fi
        done
        holds $at/docs/locked canary; holds $at/.env canary
        echo one > File; holds FILE one; echo three > file; holds File three
        touch DOCS/new; [ -e docs/NEW ]; rm FILE; soon [ ! -e File ]"#;
    // Where the filesystem is, its state when the session starts, and what meets it first.
    for case in [
        [".", "filled", "mount"],
        [".", "empty", "mount"],
        ["below", "filled", "mount"],
        ["below", "unmounted", "mount"],
        ["below", "unmounted", "service"],
    ] {
        in_roots_namespace(&Fixture::new(), script).args(case).ok();
    }
}
