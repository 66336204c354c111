//! The lab's own promises, on which the end-to-end tests rest.
#![cfg(test)]

use std::env;
use std::io::{BufRead, BufReader, Read, stdin};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use alicorn_lab::{Lab, PATIENCE, User, objects, wait_for};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn the_pods_of_a_job_run_and_end_across_a_restart_of_the_api_server() {
    let mut lab = Lab::start().unwrap();
    lab.start_kubelet();
    lab.api().create(&objects::node("n1", "1", "1Gi")).unwrap();
    lab.start_api_server().unwrap();
    lab.start_controllers(&["job-controller"]).unwrap();
    let api = lab.api();
    let job = |name: &str, annotations| {
        let containers = json!([{"name": "main", "image": "none"}]);
        json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": name, "namespace": "default"},
            "spec": {"backoffLimit": 0, "template": {
                "metadata": {"annotations": annotations},
                "spec": {"nodeName": "n1", "restartPolicy": "Never", "containers": containers},
            }},
        })
    };
    let wait_for_phases = |expected: &[&str]| {
        wait_for(&format!("phases {expected:?}"), PATIENCE, || {
            let pods = api.pods()?;
            Ok(pods.iter().map(|pod| pod.phase()).eq(expected.iter().copied()).then_some(pods))
        })
        .unwrap()
    };

    api.create(&job("brief", json!({"alicorn-lab/run-seconds": "1"}))).unwrap();
    api.create(&job("endless", json!({}))).unwrap();
    let pods = wait_for_phases(&["Succeeded", "Running"]);

    api.delete(&pods[1].path()).unwrap();
    wait_for_phases(&["Succeeded"]);
}

/// Runs itself as a child that holds a lab, and ends that child with no chance to tidy up.
#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn nothing_outlives_a_killed_process() {
    const CHILD: &str = "ALICORN_LAB_TEST_CHILD";
    if env::var_os(CHILD).is_some() {
        let lab = Lab::start().unwrap();
        let kubeconfig = lab.kubeconfig(User::Admin, &lab.url()).unwrap();
        println!("\nlab in {}", kubeconfig.parent().unwrap().display());
        stdin().read_to_end(&mut Vec::new()).unwrap();
        return;
    }
    let mut child = Command::new(env::current_exe().unwrap())
        .args(["--ignored", "--nocapture", "nothing_outlives_a_killed_process"])
        .env(CHILD, "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .process_group(0)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let directory = &lines.find_map(|line| Some(line.strip_prefix("lab in ")?.to_owned())).unwrap();
    let mentions = |process: &str| process.contains(directory);
    assert!(processes().lines().any(|it| it.contains("etcd") && mentions(it)));

    kill_process_group(Pid::from_child(&child), Signal::KILL).unwrap();
    child.wait().unwrap();

    wait_for("its servers and files to go", PATIENCE, || {
        Ok((!Path::new(directory).exists() && !processes().lines().any(mentions)).then_some(()))
    })
    .unwrap();
}

fn processes() -> String {
    let output = Command::new("ps").args(["-A", "-ww", "-o", "args"]).output().unwrap();
    String::from_utf8_lossy(&output.stdout).into_owned()
}

#[test]
fn with_no_programs_and_no_installer_it_says_what_to_install() {
    let empty = tempfile::tempdir().unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_alicorn-lab"))
        .arg("test")
        .env_clear()
        .env("PATH", empty.path())
        .env("HOME", empty.path())
        .output()
        .unwrap();

    let message = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success());
    for word in ["etcd is not on PATH", "micromamba", "kube-apiserver", "1.34.3"] {
        assert!(message.contains(word), "{word:?} is not in: {message}");
    }
}
