//! The image, under a real OCI runtime.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use alicorn_lab::{Container, helm, objects, output_of, write_image};
use serde_json::Value;

use crate::harness::{Cluster, Engine, PROGRAM, node, pod};

/// `cargo lab image` links statically, which takes a build of its own. This program borrows its libraries instead.
fn libraries() -> Vec<PathBuf> {
    let list = output_of(Command::new("ldd").arg(PROGRAM)).unwrap();
    list.split_whitespace().filter(|word| word.starts_with('/')).map(PathBuf::from).collect()
}

#[test]
#[ignore = "needs a control plane and runc: run `cargo lab test`"]
fn the_image_runs_as_the_charts_pod_and_binds_through_its_service_account() {
    let cluster = Cluster::on(Engine::BuiltIn, [node("n1", "4"), pod("p", "1")]);
    let directory = tempfile::tempdir().unwrap();
    let image = directory.path().join("image.tar");
    write_image(Path::new(PROGRAM), &image).unwrap();
    let chart = objects::from_yaml(&helm(&["template"]).unwrap()).unwrap();

    let mut container = Container::start(&cluster.lab, &image, &chart, &libraries()).unwrap();
    container.wait_until_ready().unwrap();

    assert_eq!(cluster.node_of("p"), "n1", "{}", container.log());
    let process = PathBuf::from(format!("/proc/{}", container.pid()));
    let read = |name: &str| fs::read_to_string(process.join(name)).unwrap();
    assert!(!read("cmdline").contains("kubeconfig"));
    let status = read("status");
    assert!(!status.contains("\nUid:\t0\t") && status.contains("\nNoNewPrivs:\t1"), "{status}");
    assert!(status.contains("\nCapBnd:\t0000000000000000"), "{status}");
    let mounts = read("mounts");
    let mut fields = mounts.lines().map(|line| Vec::from_iter(line.split([' ', ','])));
    assert_eq!(fields.find(|it| it[1] == "/").unwrap()[3], "ro", "{mounts}");

    // Every dependency that is listed has a text, which anybody may read.
    let list = read("root/licenses/DEPENDENCIES");
    assert!(list.contains("\nring v"), "{list}");
    for (name, _) in list.lines().skip(2).map(|line| line.split_once(':').unwrap()) {
        let texts = process.join("root/licenses/third-party").join(name.replace(" v", "-"));
        let mut texts = fs::read_dir(texts).unwrap().map(|it| it.unwrap().metadata().unwrap());
        assert!(texts.any(|it| it.mode() == 0o100644 && it.len() > 100), "{name}");
    }
    assert!(read("root/licenses/third-party/glibc/LICENSE").contains("LESSER GENERAL PUBLIC"));

    // As process 1, it ends on SIGTERM only if it handles the signal.
    assert!(container.stop().unwrap().success(), "{}", container.log());
}

#[test]
fn the_same_program_gives_the_same_archive_and_it_agrees_with_the_containerfile() {
    let directory = tempfile::tempdir().unwrap();
    let build = |name: &str, contents: &str| {
        let [program, image] = ["", ".tar"].map(|end| directory.path().join(name.to_owned() + end));
        fs::write(&program, contents).unwrap();
        (write_image(&program, &image).unwrap(), fs::read(image).unwrap())
    };
    let (digest, bytes) = build("first", "one");
    assert_ne!(build("other", "another").0, digest);
    assert!(build("again", "one") == (digest.clone(), bytes));

    let tar = |arguments: &[&str]| {
        let mut tar = Command::new("tar");
        tar.args(["--file=first.tar", "--utc"]).args(arguments).current_dir(&directory);
        output_of(&mut tar).unwrap()
    };
    let listing = tar(&["--list", "--verbose"]);
    assert!(listing.lines().all(|it| it.contains(" 0/0 ") && it.contains(" 1970-01-01 00:00 ")));
    let blob = |digest: &str| -> Value {
        let name = format!("blobs/{}", digest.replace(':', "/"));
        serde_json::from_str(&tar(&["--extract", "--to-stdout", &name])).unwrap()
    };
    let config = &blob(blob(&digest)["config"]["digest"].as_str().unwrap())["config"];
    let user = config["User"].as_str().unwrap();
    let ending =
        format!("USER {user}\nENTRYPOINT {}\nCMD {}\n", config["Entrypoint"], config["Cmd"]);
    assert!(include_str!("../../Containerfile").ends_with(&ending), "{ending}");
}
