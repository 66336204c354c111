//! An OCI runtime bundle: the image's files, and a `config.json` made from the pod as a kubelet would make it.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{getegid, geteuid};
use serde::Deserialize;
use serde_json::{Value, json};

use super::pod_spec::{ContainerSpec, PodSpec, Variable};
use crate::control_plane::Lab;
use crate::daemon::NAMESPACE;
use crate::image::TAG;
use crate::process::output_of;
use crate::programs;

const POD_NAME: &str = "alicorn-0";
const ACCOUNT_FILES: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ImageConfig {
    user: String,
    entrypoint: Vec<String>,
}

/// Fills `directory`. The files of `borrowed` are mounted at the paths that they have on this machine.
pub(super) fn write(
    directory: &Path,
    lab: &Lab,
    archive: &Path,
    (pod, container): (&PodSpec, &ContainerSpec),
    borrowed: &[PathBuf],
) -> Result<()> {
    let image = unpack(archive, directory)?;
    let (own, pods) = (&container.security_context, &pod.security_context);
    let (uid, gid) = image.user.split_once(':').context("the image names no user and group")?;
    let mut uid = own.run_as_user.or(pods.run_as_user).unwrap_or(uid.parse()?);
    let mut gid = own.run_as_group.or(pods.run_as_group).unwrap_or(gid.parse()?);
    let must_not_be_root = own.run_as_non_root.or(pods.run_as_non_root) == Some(true);
    ensure!(uid != 0 || !must_not_be_root, "the pod has runAsNonRoot, and would run as root");
    let has_none = own.capabilities == [("drop".into(), vec!["ALL".into()])].into();
    ensure!(has_none, "the lab gives a container no capabilities, and the chart leaves it some");

    let environment = environment(lab, &container.env)?;
    let expand = |word: &String| {
        let replace =
            |word: String, (name, value): (_, &String)| word.replace(&format!("$({name})"), value);
        environment.iter().fold(word.clone(), replace)
    };
    let words =
        container.command.as_ref().unwrap_or(&image.entrypoint).iter().chain(&container.args);

    let read_only = |source: &Path, destination: &Path| json!({"type": "bind", "source": source, "destination": destination, "options": ["bind", "ro"]});
    let in_memory = |path: &str| json!({"type": "tmpfs", "source": "tmpfs", "destination": path});
    let mut mounts =
        vec![json!({"type": "proc", "source": "proc", "destination": "/proc"}), in_memory("/dev")];
    let options = ["newinstance", "ptmxmode=0666"];
    mounts.push(json!({"type": "devpts", "source": "devpts", "destination": "/dev/pts", "options": options}));
    mounts.extend(borrowed.iter().map(|file| read_only(file, file)));
    if pod.automount_service_account_token != Some(false) {
        let files = account_files(lab, &pod.service_account_name, directory)?;
        mounts.push(read_only(&files, ACCOUNT_FILES.as_ref()));
    }
    for mount in &container.volume_mounts {
        let is_empty = pod.volumes.iter().any(|it| it.name == mount.name && it.empty_dir.is_some());
        ensure!(is_empty, "the lab mounts only emptyDir volumes, and {} is none", mount.name);
        mounts.push(in_memory(&mount.mount_path));
    }

    // It shares our network, where the API server listens on loopback.
    let mut namespaces = vec!["mount", "pid", "ipc", "uts"];
    let mut linux = json!({});
    // Only root can become another user. Anybody else stays who they are, which runc needs to be 0 inside.
    if !geteuid().is_root() {
        namespaces.push("user");
        (uid, gid) = (0, 0);
        let mapping =
            |inside, outside| json!([{"containerID": inside, "hostID": outside, "size": 1}]);
        linux = json!({
            "uidMappings": mapping(uid, geteuid().as_raw()),
            "gidMappings": mapping(gid, getegid().as_raw()),
        });
    }
    let namespaces = Vec::from_iter(namespaces.iter().map(|kind| json!({"type": kind})));
    json_patch::merge(&mut linux, &json!({"namespaces": namespaces}));
    let config = json!({
        "ociVersion": "1.0.2",
        "hostname": POD_NAME,
        "root": {"path": "rootfs", "readonly": own.read_only_root_filesystem},
        "mounts": mounts,
        "linux": linux,
        "process": {
            "args": Vec::from_iter(words.map(expand)),
            "env": Vec::from_iter(environment.iter().map(|(name, value)| format!("{name}={value}"))),
            "cwd": "/",
            "user": {"uid": uid, "gid": gid},
            "capabilities": {},
            "noNewPrivileges": own.allow_privilege_escalation == Some(false),
        },
    });
    Ok(fs::write(directory.join("config.json"), config.to_string())?)
}

/// By umoci, which shares no code with the lab, and checks every digest.
fn unpack(archive: &Path, directory: &Path) -> Result<ImageConfig> {
    let layout = directory.join("layout");
    tar::Archive::new(File::open(archive)?).unpack(&layout)?;
    let mut umoci = Command::new(programs::find("umoci")?);
    umoci.args(["raw", "unpack", "--image", &format!("layout:{TAG}")]);
    umoci.args((!geteuid().is_root()).then_some("--rootless"));
    output_of(umoci.arg("rootfs").current_dir(directory))?;

    let read =
        |path: &str| anyhow::Ok(serde_json::from_slice::<Value>(&fs::read(layout.join(path))?)?);
    let follow = |json: Value, pointer| {
        let digest =
            json.pointer(pointer).and_then(Value::as_str).context("a digest is missing")?;
        read(&format!("blobs/{}", digest.replace(':', "/")))
    };
    let config = follow(follow(read("index.json")?, "/manifests/0/digest")?, "/config/digest")?;
    Ok(ImageConfig::deserialize(config.get("config").context("the image has no config")?)?)
}

fn environment(lab: &Lab, variables: &[Variable]) -> Result<BTreeMap<String, String>> {
    let (api_server, _) = lab.endpoint();
    let mut all = BTreeMap::from([
        ("HOSTNAME".into(), POD_NAME.into()),
        ("KUBERNETES_SERVICE_HOST".into(), api_server.ip().to_string()),
        ("KUBERNETES_SERVICE_PORT".into(), api_server.port().to_string()),
    ]);
    for Variable { name, value, value_from } in variables {
        let field = value_from.as_ref().map(|it| it.pointer("/fieldRef/fieldPath")?.as_str());
        let value = match field {
            None => value.as_str(),
            Some(Some("metadata.name")) => POD_NAME,
            Some(Some("metadata.namespace")) => NAMESPACE,
            Some(Some("status.podIP")) => "127.0.0.1",
            Some(_) => bail!("the lab has no value for the variable {name}"),
        };
        all.insert(name.clone(), value.into());
    }
    Ok(all)
}

fn account_files(lab: &Lab, account: &str, bundle: &Path) -> Result<PathBuf> {
    let path = format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{account}/token");
    let answer = lab.api().post(&path, &json!({"spec": {}}))?;
    let token = answer.pointer("/status/token").and_then(Value::as_str);
    let authority = fs::read_to_string(lab.endpoint().1)?;
    let directory = bundle.join("serviceaccount");
    fs::create_dir(&directory)?;
    fs::set_permissions(&directory, Permissions::from_mode(0o755))?;
    let token = token.context("no token was issued")?;
    for (name, text) in [("token", token), ("ca.crt", &authority), ("namespace", NAMESPACE)] {
        fs::write(directory.join(name), text)?;
        fs::set_permissions(directory.join(name), Permissions::from_mode(0o644))?;
    }
    Ok(directory)
}
