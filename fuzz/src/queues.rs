//! queues.yaml: each fault and warning names a line of the file, and whatever is accepted can be scheduled under.

use alicorn_core::Event;
use alicorn_core::engine::{Config, Engine, Finding, QueueReport};
use serde_json::json;

use crate::{assert_printable, objects, scheduler};

const MOST_PODS: usize = 6;

pub(crate) fn check(text: &str) {
    match Config::parse(text) {
        Ok(config) => {
            check_findings(text, config.warnings());
            let queues = Engine::new(config.clone()).queues();
            check_saved_on_windows(text, &queues);
            let mut events = workload(&queues);
            // The queues are dropped and come back while they have pods.
            events.extend([Config::default(), config.clone()].map(Event::Configured));
            scheduler::check(config, events);
        }
        Err(error) => {
            assert!(!error.faults().is_empty());
            check_findings(text, error.faults());
        }
    }
}

fn check_findings(text: &str, findings: &[Finding]) {
    // A file that stops short is at fault just after its last line.
    let lines = text.matches(['\n', '\r']).count() as u64 + 2;
    for finding in findings {
        assert!((1..=lines).contains(&finding.line()), "no such line: {finding}");
        assert_printable(finding.cause());
    }
}

fn check_saved_on_windows(text: &str, queues: &QueueReport) {
    if !text.contains(['\r', '\u{feff}']) {
        let saved = Config::parse(&format!("\u{feff}{}", text.replace('\n', "\r\n")));
        assert_eq!(saved.map(|config| Engine::new(config).queues()).as_ref(), Ok(queues));
    }
}

/// Two nodes, and a pod for each of some queues, be they leaves, parents or yet to be created.
fn workload(root: &QueueReport) -> Vec<Event> {
    let nodes = ["2", "3"].map(|cpu| {
        let status = json!({ "allocatable": { "cpu": cpu, "memory": "4Gi", "pods": "9" } });
        format!(
            r#"{{"kind":"Node","metadata":{{"uid":"{cpu}","name":"{cpu}"}},"status":{status}}}"#
        )
    });
    let mut all = Vec::from(nodes);
    all.push(r#"{"kind":"Namespace","metadata":{"name":"a"}}"#.into());
    all.extend(paths(root).into_iter().take(MOST_PODS).map(|queue| {
        let labels = json!({ "queue": queue, "applicationId": queue });
        let container = json!({ "resources": { "requests": { "cpu": "1", "memory": "1Gi" } } });
        let pod = json!({
            "metadata": { "uid": queue, "namespace": "a", "name": queue, "labels": labels },
            "spec": { "schedulerName": "yunikorn", "containers": [container] },
        });
        pod.to_string()
    }));
    let events = objects::decode(&Vec::from_iter(all.iter().map(String::as_str)));
    assert_eq!(events.len(), all.len());
    events
}

fn paths(queue: &QueueReport) -> Vec<String> {
    let mut paths: Vec<_> = queue.children.iter().flat_map(paths).collect();
    paths.push(queue.path.to_string());
    paths.extend((!queue.is_leaf).then(|| format!("{}.new", queue.path)));
    paths
}
