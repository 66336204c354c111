//! The objects of a history, as JSON.

use serde_json::{Value, json};

use crate::history::{CAPACITY, COUNTER, Device, QUOTA, Request, Sharing, Spec};
use crate::oracle::Taken;

pub const RESOURCE: &str = "example.com/gpu";

pub fn queues() -> String {
    let leaves = json!([
        {"name": "q0", "resources": {"max": {RESOURCE: QUOTA}}},
        {"name": "q1", "resources": {"guaranteed": {RESOURCE: QUOTA}}, "properties": {"preemption.delay": "5s"}},
        {"name": "q2"},
    ]);
    json!({"partitions": [{"name": "default", "queues": [{"name": "root", "submitacl": "*", "queues": leaves}]}]}).to_string()
}

pub fn class(name: &str) -> Value {
    let config = json!([{"opaque": {"driver": "d.io", "parameters": {"of": name}}}]);
    json!({"metadata": {"name": name}, "spec": {"selectors": [{"cel": {"expression": "device.driver == 'd.io'"}}], "config": config}})
}

pub fn node(number: usize) -> Value {
    json!({"metadata": {"name": format!("n{number}")}, "status": {"allocatable": {"cpu": "1000", "pods": "1000"}}})
}

/// A pool has two slices: the counter, and the devices. `node` is `None` if all nodes reach it.
pub fn slices(
    pool: usize,
    node: Option<usize>,
    generation: usize,
    devices: &[Device],
) -> [Value; 2] {
    let device = |(at, it): (usize, &Device)| {
        let mut json = json!({"name": format!("d{at}"), "attributes": {"model": {"int": it.model}, "numa": {"int": it.numa}}});
        let more = match it.sharing {
            Sharing::Whole => json!({}),
            Sharing::Shareable => {
                json!({"allowMultipleAllocations": true, "capacity": {"memory": {"value": CAPACITY}}})
            }
            Sharing::Partition(amount) => {
                json!({"consumesCounters": [{"counterSet": "s", "counters": {"c": {"value": amount}}}]})
            }
        };
        json_patch::merge(&mut json, &more);
        json["taints"] =
            json!(it.is_tainted.then(|| [json!({"key": "hot", "effect": "NoSchedule"})]));
        json
    };
    let devices =
        Value::from_iter(devices.iter().enumerate().filter(|(_, it)| !it.is_withdrawn).map(device));
    let counters = json!([{"name": "s", "counters": {"c": {"value": COUNTER}}}]);
    [("sharedCounters", counters), ("devices", devices)].map(|(field, content)| {
        json!({"metadata": {"name": format!("p{pool}-{field}")}, "spec": {
            "driver": "d.io",
            "pool": {"name": format!("p{pool}"), "generation": generation, "resourceSliceCount": 2},
            "nodeName": node.map(|it| format!("n{it}")),
            "allNodes": node.is_none(),
            field: content,
        }})
    })
}

pub fn claim(name: &str, spec: &Spec) -> Value {
    let one = |(at, it): (usize, &Request)| {
        let selector = |model| {
            [json!({"cel": {"expression": format!("device.attributes['d.io'].model == {model}")}})]
        };
        json!({
            "name": format!("a{at}"),
            "deviceClassName": "gpu",
            "selectors": it.model.map(selector),
            "allocationMode": if it.count.is_some() { "ExactCount" } else { "All" },
            "count": it.count,
            "capacity": it.share.map(|it| json!({"requests": {"memory": it}})),
            "tolerations": it.tolerates.then(|| [json!({"operator": "Exists"})]),
        })
    };
    let requests = spec.requests.iter().enumerate().map(|(at, all)| match all.as_slice() {
        [only] => json!({"name": format!("r{at}"), "exactly": one((0, only))}),
        _ => json!({"name": format!("r{at}"), "firstAvailable": Value::from_iter(all.iter().enumerate().map(one))}),
    });
    let constraint =
        |same| [json!({if same { "matchAttribute" } else { "distinctAttribute" }: "d.io/numa"})];
    let devices = json!({"requests": Value::from_iter(requests), "constraints": spec.same_numa.map(constraint)});
    json!({"metadata": {"namespace": "ns", "name": name}, "spec": {"devices": devices}})
}

/// What another scheduler writes.
pub fn allocation(taken: &[Taken]) -> Value {
    let result = |it: &Taken| {
        json!({
            "request": "r0", "driver": "d.io", "pool": format!("p{}", it.pool), "device": format!("d{}", it.device),
            "shareID": it.share.map(|_| "id"), "consumedCapacity": it.share.map(|it| json!({"memory": it.to_string()})),
        })
    };
    json!({"devices": {"results": Value::from_iter(taken.iter().map(result))}})
}

pub fn taken_by(claim: &Value) -> Vec<Taken> {
    let results = claim["status"]["allocation"]["devices"]["results"].as_array();
    let taken = results.into_iter().flatten().map(|it| Taken {
        pool: number(&it["pool"]).unwrap(),
        device: number(&it["device"]).unwrap(),
        share: it["consumedCapacity"]["memory"].as_str().map(|it| it.parse().unwrap()),
    });
    taken.collect()
}

/// In a name such as `n1`.
pub fn number(name: &Value) -> Option<usize> {
    name.as_str()?.get(1..)?.parse().ok()
}
