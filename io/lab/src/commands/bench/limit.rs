//! The limit: no scheduler, only the writes that a workload needs, as fast as the API server takes them.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{iter, thread};

use alicorn_lab::{Api, Lab, User};
use anyhow::{Result, anyhow};
use serde_json::{Value, json};

use super::case::{Backlog, Case};

/// Over HTTP/1.1, and as many as Alicorn has for one kind of request.
const CONNECTIONS: usize = 128;
const PODS: &str = "/api/v1/namespaces/default/pods";

pub(super) fn write_all(lab: &Lab, backlog: Backlog) -> Result<()> {
    // With a fixed share for each, the slowest connection would finish alone.
    let next = AtomicUsize::new(0);
    let client = || {
        let api = lab.api_as(User::Admin)?;
        let numbers = iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        numbers
            .take_while(|it| *it < backlog.workload.pods)
            .try_for_each(|it| write(&api, backlog, it))
    };
    thread::scope(|scope| {
        let clients = Vec::from_iter((0..CONNECTIONS).map(|_| scope.spawn(client)));
        let mut outcomes = clients.into_iter().map(|client| client.join());
        outcomes.try_for_each(|outcome| outcome.map_err(|_| anyhow!("a client panicked"))?)
    })
}

/// All that one pod takes.
fn write(api: &Api, backlog: Backlog, number: usize) -> Result<()> {
    let node = backlog.node_name(number);
    let bind = |pod: &str| {
        let binding = json!({"metadata": {"name": pod}, "target": {"name": node}});
        api.write("POST", &format!("{PODS}/{pod}/binding"), Some(&binding))
    };
    if backlog.case == Case::Gangs {
        let name = format!("tg-{number:06}");
        api.write("POST", PODS, Some(&placeholder(&name, backlog.pod(number))))?;
        bind(&name)?;
        api.write("DELETE", &format!("{PODS}/{name}"), None)?;
    } else if backlog.case == Case::Preemption {
        let victim = format!("{PODS}/{}", Backlog::victim_name(number));
        let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"});
        api.write(
            "PATCH",
            &format!("{victim}/status"),
            Some(&json!({"status": {"conditions": [condition]}})),
        )?;
        api.write("DELETE", &victim, None)?;
    }
    bind(&backlog.pod_name(number))
}

/// With the fields that the restricted Pod Security Standard asks for, as Alicorn's placeholders have them.
fn placeholder(name: &str, mut member: Value) -> Value {
    let size = member.pointer("/spec/containers/0/resources/requests");
    let security = json!({
        "privileged": false,
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"]},
    });
    let container = json!({"name": "pause", "image": "pause", "resources": {"requests": size, "limits": size}, "securityContext": security});
    let spec = json!({
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": false,
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
    });
    json_patch::merge(&mut member, &json!({"metadata": {"name": name}, "spec": spec}));
    member
}
