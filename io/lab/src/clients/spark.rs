//! spark-submit in cluster mode. The driver and the executors are real, and run on loopback in place of their pods.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::site::Site;
use crate::process::Process;
use crate::{Lab, PATIENCE, Pod, User, programs, recipe, wait_for};

const EXECUTORS: usize = 2;
/// Where Spark's image has it.
const HOME_IN_IMAGE: &str = "/opt/spark";

pub(super) fn run(alicorn: &Path) -> Result<String> {
    let submit = programs::find("spark-submit")?.canonicalize()?;
    let home = submit.ancestors().nth(2).context("spark-submit is not in Spark's folder")?;
    let mut site = Site::start(alicorn, &[])?;
    let spark = Spark::beside(&site.lab, home)?;
    let mut submit = spark.submit(&site.lab)?;
    site.hold_back(1).with_context(|| submit.log_tail())?;

    let pod = wait_for("the driver's pod to run", PATIENCE, || Ok(running(&site)?.pop()))?;
    let mut driver = spark.driver(&site.lab, &pod)?;
    site.wait_for_running("root.spark", 1 + EXECUTORS).with_context(|| driver.log_tail())?;
    let mut executors = BTreeMap::new();
    let status = wait_for("the driver to end", PATIENCE, || {
        for pod in running(&site)?.iter().filter(|it| it.label("spark-role") == Some("executor")) {
            if let Entry::Vacant(entry) = executors.entry(pod.name().to_owned()) {
                entry.insert(spark.executor(&site.lab, pod)?);
            }
        }
        driver.exit_status()
    });
    let log = driver.log();
    let result = log.lines().find(|line| line.starts_with("Pi is roughly 3.1"));
    let result = result.filter(|_| status.is_ok_and(|it| it.success()));
    let result = result.with_context(|| format!("the job failed:\n{}", driver.log_tail()))?;

    let ended = json!({"status": {"phase": "Succeeded"}});
    site.lab.api().patch(&format!("{}/status", pod.path()), &ended)?;
    let status = wait_for("spark-submit to return", PATIENCE, || submit.exit_status())?;
    ensure!(status.success(), "spark-submit ended with {status}:\n{}", submit.log_tail());
    Ok(format!("a driver and {} executors ran as a gang, and found: {result}", executors.len()))
}

fn running(site: &Site) -> Result<Vec<Pod>> {
    Ok(site.pods()?.into_iter().filter(|pod| pod.phase() == "Running").collect())
}

struct Spark<'a> {
    home: &'a Path,
    kubeconfig: PathBuf,
    /// Its settings, and the working directory of its processes.
    folder: PathBuf,
}

impl<'a> Spark<'a> {
    fn beside(lab: &Lab, home: &'a Path) -> Result<Self> {
        let folder = lab.new_file("spark", "d");
        fs::create_dir(&folder)?;
        let defaults = format!(
            "spark.kubernetes.trust.certificates true\nspark.kubernetes.driver.master {}\n\
             spark.ui.enabled false\n",
            lab.url()
        );
        fs::write(folder.join("spark-defaults.conf"), defaults)?;
        Ok(Self { home, kubeconfig: lab.kubeconfig(User::Admin, &lab.url())?, folder })
    }

    fn command(&self, program: &Path) -> Result<Command> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = [self.home.join("bin")].into_iter().chain(std::env::split_paths(&path));
        let mut command = Command::new(program);
        command.env_clear().env("PATH", std::env::join_paths(path)?).current_dir(&self.folder);
        command.env("SPARK_HOME", self.home).env("SPARK_CONF_DIR", &self.folder);
        command.env("SPARK_LOCAL_DIRS", &self.folder).env("SPARK_LOCAL_IP", "127.0.0.1");
        command.env("KUBECONFIG", &self.kubeconfig);
        Ok(command)
    }

    fn submit(&self, lab: &Lab) -> Result<Process> {
        let mut shell = self.command(Path::new("sh"))?;
        shell.args(["-c", recipe("spark-submit")?]).env("API_SERVER", lab.url());
        Process::spawn(&mut shell, lab.new_file("spark-submit", "log"))
    }

    /// What the image's entry point does for a driver.
    fn driver(&self, lab: &Lab, pod: &Pod) -> Result<Process> {
        let pod: Value = lab.api().get(&pod.path())?;
        let map =
            list(&pod, "/spec/volumes").find_map(|it| it.pointer("/configMap/name")?.as_str());
        let map = map.context("the driver mounts no ConfigMap")?;
        let path = format!("/api/v1/namespaces/default/configmaps/{map}");
        // spark-submit creates it after the pod.
        let map: Value = wait_for(&path, PATIENCE, || Ok(lab.api().get(&path).ok()))?;
        let properties = map.pointer("/data/spark.properties").and_then(Value::as_str);
        let file = self.folder.join("spark.properties");
        fs::write(&file, properties.context("the driver has no spark.properties")?)?;

        let mut command = self.command(&self.home.join("bin/spark-submit"))?;
        command.args(["--deploy-mode", "client"]);
        for setting in ["host=127.0.0.1", "bindAddress=127.0.0.1", "port=0", "blockManager.port=0"]
        {
            command.arg("--conf").arg(format!("spark.driver.{setting}"));
        }
        for word in list(&pod, "/spec/containers/0/args").filter_map(Value::as_str).skip(1) {
            let word = word.replace("/opt/spark/conf", &self.folder.to_string_lossy());
            command.arg(word.replace(HOME_IN_IMAGE, &self.home.to_string_lossy()));
        }
        Process::spawn(&mut command, lab.new_file("spark-driver", "log"))
    }

    /// What the image's entry point does for an executor.
    fn executor(&self, lab: &Lab, pod: &Pod) -> Result<Process> {
        let manifest: Value = lab.api().get(&pod.path())?;
        let variables = list(&manifest, "/spec/containers/0/env");
        let variables: BTreeMap<&str, &str> = variables
            .filter_map(|it| Some((it.get("name")?.as_str()?, it.get("value")?.as_str()?)))
            .collect();
        let options = variables.iter().filter(|(name, _)| name.starts_with("SPARK_JAVA_OPT_"));
        let mut command = self.command(Path::new("java"))?;
        command.args(options.map(|(_, option)| option)).arg("-cp").arg(self.home.join("jars/*"));
        command.arg("org.apache.spark.scheduler.cluster.k8s.KubernetesExecutorBackend");
        command.args(["--hostname", "127.0.0.1", "--podName", pod.name()]);
        for (flag, name) in [
            ("--driver-url", "SPARK_DRIVER_URL"),
            ("--executor-id", "SPARK_EXECUTOR_ID"),
            ("--cores", "SPARK_EXECUTOR_CORES"),
            ("--app-id", "SPARK_APPLICATION_ID"),
            ("--resourceProfileId", "SPARK_RESOURCE_PROFILE_ID"),
        ] {
            command.args([flag, variables.get(name).with_context(|| format!("no {name}"))?]);
        }
        Process::spawn(&mut command, lab.new_file("spark-executor", "log"))
    }
}

fn list<'a>(object: &'a Value, pointer: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    object.pointer(pointer).and_then(Value::as_array).into_iter().flatten()
}
