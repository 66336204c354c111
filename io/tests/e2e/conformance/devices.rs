//! Generates slices, claims that hold devices, and pods with claims.
//!
//! It leaves out the inputs on which kube-scheduler 1.34 has faults that later releases mend, and those on which it gives
//! an error. docs/devices.md lists them.

use alicorn_lab::devices::{self, DRIVER, merged, selectors};
use alicorn_lab::{Api, Lab, objects};
use fastrand::Rng;
use serde_json::{Value, json};

use super::cluster::{ZONE, ZONES};
use super::probes::{Probe, push};
use super::{NODES, PROBES, Tally, compare, first_seed_and_clusters, one_in, pick};

const CLAIMS: &str = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims";
const FABRIC: &str = "fabric.example.com";
/// `A` stands for the driver's attributes, and `C` for its capacities.
const EXPRESSIONS: &[&str] = &[
    "A.model == 'a100'",
    "A.model in ['h100', 'l4'] && A.numa != 1",
    "A.model.matches('^[ah]1') || A.absent == 1 && false",
    "has(A.fast) && A.fast",
    "A.?fast.orValue(false) == false",
    "cel.bind(it, A, it.numa < 1 || it.model.startsWith('l'))",
    "A.firmware.isGreaterThan(semver('1.9.0'))",
    "A.exists(key, key == 'fast') ? A.numa == 0 : true",
    "C.memory.compareTo(quantity('40Gi')) >= 0",
    "device.attributes['unknown'].size() == 0",
];

/// What the devices of one cluster have. Kubernetes 1.34 does not support all of it together.
#[derive(Clone, Copy, PartialEq)]
enum Flavour {
    Whole,
    Tainted,
    Partitions,
    Shares,
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn the_nodes_that_can_serve_a_claim_are_those_of_kube_scheduler() {
    let (first_seed, clusters) = first_seed_and_clusters();
    let flavours = [Flavour::Whole, Flavour::Tainted, Flavour::Partitions, Flavour::Shares];
    let mut tally = Tally::default();
    for (seed, flavour) in
        (first_seed..).zip(flavours.iter().cycle().take(4.max(clusters as usize)))
    {
        let gates = match flavour {
            Flavour::Shares => "DRAConsumableCapacity=true",
            _ => "DRAPartitionableDevices=true,DRADeviceTaints=true",
        };
        // With taints on, kube-scheduler waits for a list of DeviceTaintRules.
        let alpha = "--runtime-config=resource.k8s.io/v1alpha3=true".into();
        let lab = Lab::start_with(vec![format!("--feature-gates={gates}"), alpha]).unwrap();
        let mut generator =
            Generator { api: lab.api(), rng: Rng::with_seed(seed), flavour: *flavour };
        let allocated = generator.cluster();
        let probes = (0..PROBES).map(|number| generator.probe(number, &allocated)).collect();
        compare(lab, seed, probes, &mut tally);
    }
    tally.assert_agreement("devices");
    let features = [
        "all",
        "alternatives",
        "constraint",
        "admin",
        "allocated",
        "fabric",
        "tolerations",
        "share",
    ];
    let never_passed = features.into_iter().filter(|it| !tally.passed.contains_key(it));
    assert_eq!(Vec::from_iter(never_passed), [""; 0], "never reached");
}

struct Generator<'a> {
    api: &'a Api,
    rng: Rng,
    flavour: Flavour,
}

impl Generator<'_> {
    /// Returns the names of the allocated claims.
    fn cluster(&mut self) -> Vec<String> {
        let labels =
            json!({"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}});
        self.api.patch("/api/v1/namespaces/default", &labels).unwrap();
        let of_fabric = selectors(&format!("device.driver == '{FABRIC}'"));
        let fabric = json!({"metadata": {"name": FABRIC}, "spec": {"selectors": of_fabric}});
        self.api.create_all(&[devices::class(), merged(devices::class(), &fabric)]).unwrap();
        for zone in &ZONES[..2] {
            let term =
                json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]});
            let reach = json!({"driver": FABRIC, "nodeName": null, "nodeSelector": {"nodeSelectorTerms": [term]}});
            let slice = devices::slice(zone, &devices::gpus(self.rng.usize(1..3), &json!({})));
            self.api.create(&merged(slice, &json!({"spec": reach}))).unwrap();
        }
        (0..NODES).filter_map(|number| self.node(&format!("n{number}"))).collect()
    }

    fn node(&mut self, name: &str) -> Option<String> {
        let zone = json!({"metadata": {"labels": {ZONE: pick(&mut self.rng, ZONES)}}});
        self.api.create(&merged(objects::node(name, "8", "8Gi"), &zone)).unwrap();
        let count = if self.flavour == Flavour::Shares { 1 } else { self.rng.usize(..6) };
        let gpus = Vec::from_iter((0..count).map(|number| self.device(number)));
        let mut slice = devices::slice(name, &gpus);
        if self.flavour == Flavour::Partitions {
            slice["spec"]["sharedCounters"] =
                json!([{"name": "card", "counters": {"cores": {"value": "7"}}}]);
        }
        self.api.create(&slice).unwrap();
        if one_in(&mut self.rng, 4) {
            let older = json!({"metadata": {"name": format!("{name}-older")}, "spec": {"pool": {"generation": 0}}});
            self.api
                .create(&merged(
                    devices::slice(name, &[self.device(9)].map(without_counters)),
                    &older,
                ))
                .unwrap();
        }
        (count > 0 && self.rng.bool()).then(|| self.hold(name, &gpus[0]))
    }

    fn device(&mut self, number: usize) -> Value {
        let rng = &mut self.rng;
        let mut device = json!({
            "name": format!("gpu-{number}"),
            "attributes": {
                "model": {"string": pick(rng, &["a100", "h100", "l4"])},
                "numa": {"int": rng.usize(..2)},
                "firmware": {"version": pick(rng, &["1.9.0", "1.10.0", "1.10.0-rc.1"])},
            },
            "capacity": {"memory": {"value": pick(rng, &["24Gi", "40Gi", "81920Mi"])}},
        });
        if rng.bool() {
            device["attributes"]["fast"] = json!({"bool": rng.bool()});
        }
        let more = match self.flavour {
            Flavour::Tainted if rng.bool() => {
                let effect = pick(rng, &["NoSchedule", "NoExecute"]);
                json!({"taints": [{"key": pick(rng, &["hot", "worn"]), "value": "yes", "effect": effect}]})
            }
            Flavour::Partitions => {
                let cores = json!({"cores": {"value": pick(rng, &["1", "2", "3", "4", "7"])}});
                json!({"consumesCounters": [{"counterSet": "card", "counters": cores}]})
            }
            Flavour::Shares if !one_in(rng, 5) => {
                let policies = [
                    json!(null),
                    json!({"default": "8Gi", "validValues": ["8Gi", "20Gi"]}),
                    json!({"default": "4Gi", "validRange": {"min": "4Gi", "max": "22Gi", "step": "6Gi"}}),
                ];
                let policy = &policies[rng.usize(..3)];
                json!({"allowMultipleAllocations": true, "capacity": {"memory": {"requestPolicy": policy}}})
            }
            _ => json!({}),
        };
        merged(device, &more)
    }

    /// Creates a claim to which another scheduler has allocated the device.
    fn hold(&mut self, node: &str, device: &Value) -> String {
        let name = format!("holds-{node}");
        self.api.create(&devices::claim(&name, &json!({}))).unwrap();
        let mut result =
            json!({"request": "gpu", "driver": DRIVER, "pool": node, "device": device["name"]});
        if device["allowMultipleAllocations"] == true {
            result["shareID"] = json!("0c6b1c1e-0000-4000-8000-000000000000");
            result["consumedCapacity"] = json!({"memory": pick(&mut self.rng, &["8Gi", "20Gi"])});
        }
        let term =
            json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
        let allocation = json!({"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [term]}});
        let status = json!({"status": {"allocation": allocation}});
        self.api.patch(&format!("{CLAIMS}/{name}/status"), &status).unwrap();
        name
    }

    fn probe(&mut self, number: usize, allocated: &[String]) -> Probe {
        let (name, mut features) = (format!("probe-{number}"), Vec::new());
        let (mut pod, mut manifest) = (crate::harness::pod(&name, "1").0, json!([]));
        let claims =
            if self.flavour != Flavour::Shares && one_in(&mut self.rng, 4) { 2 } else { 1 };
        let mut names = Vec::from_iter((0..claims).map(|it| format!("{name}-{it}")));
        for name in &names {
            let spec = self.claim(claims == 1, &mut features);
            let claim =
                merged(devices::claim(name, &json!({})), &json!({"spec": {"devices": spec}}));
            self.api.create(&claim).unwrap();
            push(&mut manifest, spec);
        }
        if !allocated.is_empty() && one_in(&mut self.rng, 8) {
            features.push("allocated");
            names.push(allocated[self.rng.usize(..allocated.len())].clone());
        }
        let entries = names.iter().map(|it| json!({"name": it, "resourceClaimName": it}));
        pod["spec"]["resourceClaims"] = entries.collect();
        self.api.create(&pod).unwrap();
        push(&mut manifest, json!(names));
        Probe { name, features, manifest }
    }

    fn claim(&mut self, is_alone: bool, features: &mut Vec<&'static str>) -> Value {
        let is_shared = self.flavour == Flavour::Shares;
        if !is_shared && is_alone && one_in(&mut self.rng, 4) {
            let is_admin = self.rng.bool();
            let mut request = self.request(features);
            if is_admin {
                features.push("admin");
                request["adminAccess"] = json!(true);
            }
            if self.flavour != Flavour::Partitions && (!is_admin || self.rng.bool()) {
                features.push("all");
                request = merged(request, &json!({"allocationMode": "All", "count": null}));
            }
            return json!({"requests": [{"name": "r0", "exactly": request}]});
        }
        let count = if is_shared { 1 } else { self.rng.usize(1..=2) };
        let requests = (0..count).map(|number| {
            let name = format!("r{number}");
            if !one_in(&mut self.rng, 3) {
                return json!({"name": name, "exactly": self.request(features)});
            }
            features.push("alternatives");
            let alternatives =
                ["a", "b"].map(|it| merged(self.request(features), &json!({"name": it})));
            json!({"name": name, "firstAvailable": alternatives})
        });
        let mut claim = json!({"requests": Value::from_iter(requests)});
        if self.flavour != Flavour::Partitions && one_in(&mut self.rng, 3) {
            features.push("constraint");
            let attribute = format!("{DRIVER}/{}", pick(&mut self.rng, &["numa", "model", "fast"]));
            let requests = one_in(&mut self.rng, 3).then_some(["r0"]);
            claim["constraints"] = json!([{"matchAttribute": attribute, "requests": requests}]);
        }
        claim
    }

    fn request(&mut self, features: &mut Vec<&'static str>) -> Value {
        let rng = &mut self.rng;
        if one_in(rng, 8) {
            features.push("fabric");
            return json!({"deviceClassName": FABRIC, "count": rng.usize(1..=2)});
        }
        let mut request = json!({"deviceClassName": DRIVER});
        if rng.bool() {
            let expression = pick(rng, EXPRESSIONS)
                .replace('A', &format!("device.attributes['{DRIVER}']"))
                .replace("C.", &format!("device.capacity['{DRIVER}']."));
            request["selectors"] = selectors(&expression);
        }
        if self.flavour != Flavour::Shares {
            request["count"] = json!(pick(rng, &[1, 1, 2, 3]));
        } else if !one_in(rng, 4) {
            features.push("share");
            let memory = pick(rng, &["1Gi", "5Gi", "17Gi", "21Gi", "30Gi"]);
            request["capacity"] = json!({"requests": {"memory": memory}});
        }
        if self.flavour == Flavour::Tainted && rng.bool() {
            features.push("tolerations");
            let tolerations = [
                json!({"operator": "Exists"}),
                json!({"key": "hot", "operator": "Exists", "effect": "NoSchedule"}),
                json!({"key": "worn", "value": pick(rng, &["yes", "no"])}),
            ];
            request["tolerations"] = json!([tolerations[rng.usize(..3)]]);
        }
        request
    }
}

fn without_counters(device: Value) -> Value {
    merged(device, &json!({"consumesCounters": null}))
}
