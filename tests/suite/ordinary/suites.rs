//! Filesystem test suites from elsewhere.

use std::collections::BTreeSet;

use crate::support::*;

const PJDFSTEST: &str = r#"
[features]
posix_fallocate = {}
rename_ctime = {}
utime_now = {}
utimensat = {}
[settings]
naptime = 0.011
[dummy_auth]
entries = [["daemon", "daemon"], ["bin", "bin"]]
"#;

/// Apart from the cases that make a device node. The first makes a set-id file. The second skips
/// itself, since the C library knows no link limit for FUSE.
const EXCEPTIONS: [&str; 2] = ["chmod::clear_isgid_bit", "link::link_count_max"];

/// Mapped writes are left unsynced, so that later calls meet dirty pages.
const FSX: &str = "
nomsyncafterwrite = true
[opsize]
min = 1
max = 12288
[weights]
close_open = 1
read = 10
write = 10
mapread = 10
mapwrite = 10
invalidate = 1
truncate = 2
fsync = 0.1
fdatasync = 0.1
posix_fallocate = 1
punch_hole = 1
sendfile = 1
posix_fadvise = 1
copy_file_range = 1
";

#[test]
#[ignore = "needs root"]
fn pjdfstest_passes_but_for_device_nodes_and_set_id_files() {
    let fx = Fixture::new();
    fx.root.write("pjdfstest.toml", PJDFSTEST);
    let view = fx.mount(["--allow-other"]);
    let runs = [&fx.root.mkdir("plain"), &view].map(|dir| {
        fx.command("pjdfstest")
            .args(["-c", &fx.root.text("pjdfstest.toml"), "-p", &dir.text("")])
            .dir(dir)
            .spawn()
    });
    let [plain, viewed] = runs.map(Process::wait);
    let passed = |run: &Output| -> BTreeSet<String> {
        run.stdout
            .lines()
            .filter_map(|line| Some(line.strip_suffix(" ok")?.trim().to_owned()))
            .collect()
    };
    let (expected, passed) = (passed(&plain), passed(&viewed));
    println!("pjdfstest: {} cases pass in the view, {} underneath", passed.len(), expected.len());
    assert!(expected.len() > 300, "{plain}");
    let makes_device = |case: &&String| case.ends_with("::block") || case.ends_with("::char");
    let lost: Vec<_> = expected.difference(&passed).filter(|case| !makes_device(case)).collect();
    assert_eq!(lost, EXCEPTIONS, "{viewed}");
}

fn fsx<const N: usize>(options: [&str; N]) {
    let fx = Fixture::new();
    fx.root.write("fsx.toml", FSX);
    let view = fx.mount(options);
    // Many short runs, since fsx leaks mappings and slows down as they add up.
    for seed in 1..=effort() {
        fx.command("fsx")
            .args(["-f", &fx.root.text("fsx.toml"), "-P", &fx.root.text("")])
            .args(["-N", "5000", "-S", &seed.to_string()])
            .arg(view.join("file"))
            .ok();
        fx.command("cmp").args([view.join("file"), fx.workspace.join("file")]).ok();
    }
}

#[test]
fn fsx_finds_nothing() {
    fsx([]);
}

#[test]
fn fsx_finds_nothing_in_a_fixed_session() {
    fsx(["--fixed"]);
}

/// Its filesystem class, less those that leave the directory or act on the whole machine.
const STRESSORS: [&str; 38] = [
    "access",
    "chattr",
    "chdir",
    "chmod",
    "chown",
    "copy-file",
    "dentry",
    "dir",
    "dirdeep",
    "dirmany",
    "dnotify",
    "fallocate",
    "fcntl",
    "fiemap",
    "file-ioctl",
    "filename",
    "flock",
    "fpunch",
    "fsize",
    "hdd",
    "inode-flags",
    "inotify",
    "lease",
    "link",
    "locka",
    "lockf",
    "lockofd",
    "mknod",
    "msync",
    "open",
    "readahead",
    "rename",
    "seek",
    "symlink",
    "sync-file",
    "touch",
    "utime",
    "xattr",
];

#[test]
fn stress_ng_finds_nothing() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    let sizes = ["copy-file", "fallocate", "fiemap", "hdd", "msync", "readahead", "sync-file"];
    for stressors in STRESSORS.chunks(13) {
        let run = fx
            .command("stress-ng")
            .args(["--verify", "--timeout", &effort().to_string(), "--temp-path", &view.text("")])
            .args(stressors.iter().flat_map(|name| [format!("--{name}"), "1".into()]))
            .args(sizes.iter().flat_map(|name| [format!("--{name}-bytes"), "128m".into()]))
            .args(["--chdir-dirs", "64"])
            .timeout(patience())
            .output();
        assert!(run.status.success() && !run.stderr.contains("fail:"), "{run}");
    }
}
