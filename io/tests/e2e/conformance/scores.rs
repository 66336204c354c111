//! Soft constraints. kube-scheduler places generated pods one by one, and logs each node's score. Alicorn's core
//! follows its choices, and must rank the same nodes by the same margins.

use alicorn_core::Event;
use alicorn_core::manifest::Decoder;
use alicorn_core::model::NodeName;
use alicorn_lab::{Api, Daemon, Lab, PATIENCE, wait_for};
use fastrand::Rng;
use serde_json::{Value, json};

use super::probes::{self, Feature};
use super::{PROBES, cluster, first_seed_and_clusters, one_in, ours, pick};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const PLUGINS: [(&str, u8); 4] = [
    ("TaintToleration", 3),
    ("NodeAffinity", 2),
    ("InterPodAffinity", 2),
    ("PodTopologySpread", 2),
];

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn soft_constraints_rank_nodes_as_in_kube_scheduler() {
    let (first_seed, clusters) = first_seed_and_clusters();
    let rankings = (0..clusters).flat_map(|cluster| rankings(first_seed.wrapping_add(cluster)));
    let rankings = Vec::from_iter(rankings);
    let scores: usize = rankings.iter().map(|it| it.theirs.len()).sum();
    let unequal = rankings.iter().filter(|it| it.theirs.iter().any(|(_, lead)| *lead > 0)).count();
    println!("{scores} scores for {} pods, of which {unequal} preferred a node", rankings.len());
    let differences = rankings.iter().filter(|it| it.ours != it.theirs);
    let differences = Vec::from_iter(differences.map(|Ranking { pod, ours, theirs }| {
        format!("we find {ours:?}, kube-scheduler {theirs:?} for {pod}")
    }));
    assert!(
        differences.is_empty(),
        "{} differences:\n{}",
        differences.len(),
        differences.join("\n")
    );
    assert!(unequal > PROBES / 2);
}

/// Each node with its lead over the worst.
struct Ranking {
    pod: Value,
    ours: Vec<(String, i64)>,
    theirs: Vec<(String, i64)>,
}

fn rankings(seed: u64) -> Vec<Ranking> {
    let rng = &mut Rng::with_seed(seed);
    let lab = Lab::start().unwrap();
    let api = lab.api();
    cluster::create(api, rng);
    for _ in 0..6 {
        let taint = |key, value| json!({"key": key, "value": value, "effect": "PreferNoSchedule"});
        let taints = [taint("pool", pick(rng, &["", "gpu"])), taint("old", "")];
        let patch = json!({"spec": {"taints": taints[..rng.usize(1..=2)]}});
        api.patch(&format!("/api/v1/nodes/{}", cluster::node_name(rng)), &patch).unwrap();
    }
    (0..PROBES).for_each(|number| create(api, rng, number));
    let (mut state, _) = ours::listed(api);

    let (mut decoder, mut rankings) = (Decoder::default(), Vec::new());
    for Attempt { pod, scores } in placements(&lab) {
        let (namespace, name) = pod.split_once('/').unwrap();
        let pod: Value = api.get(&format!("/api/v1/namespaces/{namespace}/pods/{name}")).unwrap();
        let seen = decoder.pod(&pod.to_string()).unwrap();
        if seen.node.is_none() {
            continue;
        }
        let (nodes, theirs): (Vec<String>, Vec<i64>) = scores.into_iter().unzip();
        let names = Vec::from_iter(nodes.iter().map(|node| NodeName::from(node.as_str())));
        let ours = state.scores(&seen.uid, &names).unwrap();
        let leads = |scores: &[i64]| {
            let leads = scores.iter().map(|score| score - scores.iter().min().unwrap());
            nodes.iter().cloned().zip(leads).collect()
        };
        let pod = json!({"seed": seed, "name": name, "spec": pod["spec"]});
        rankings.push(Ranking { pod, ours: leads(&ours), theirs: leads(&theirs) });
        (state, _) = ours::settle(state, [Event::PodSeen(seen.into())].into());
    }
    rankings
}

fn create(api: &Api, rng: &mut Rng, number: usize) {
    let mut pod = probes::plain(rng, &format!("probe-{number}"));
    let features: [(usize, Feature); 6] = [
        (3, probes::tolerations),
        (8, probes::node_selector),
        (3, probes::node_affinity),
        (3, probes::spread),
        (4, probes::affinity),
        (4, probes::anti_affinity),
    ];
    for (odds, add) in features {
        if one_in(rng, odds) {
            add(api, rng, &mut pod);
        }
    }
    soften(rng, &mut pod["spec"]);
    api.create(&pod).unwrap();
}

/// Some required pod affinity stays, since it draws later pods too.
fn soften(rng: &mut Rng, spec: &mut Value) {
    for (kind, rules) in spec["affinity"].as_object_mut().into_iter().flatten() {
        if kind == "podAffinity" && one_in(rng, 3) {
            continue;
        }
        let mut required = rules[REQUIRED].take();
        let (field, terms) = match kind.as_str() {
            "nodeAffinity" => ("preference", required["nodeSelectorTerms"].take()),
            _ => ("podAffinityTerm", required),
        };
        // kube-scheduler fails a pod for ever if it cannot read a preferred term.
        let terms = terms.as_array().unwrap().iter().filter(|it| !it.to_string().contains("many"));
        rules[PREFERRED] = terms.map(|it| json!({"weight": rng.u8(1..=100), field: it})).collect();
    }
    for spread in spec["topologySpreadConstraints"].as_array_mut().into_iter().flatten() {
        spread["whenUnsatisfiable"] = json!("ScheduleAnyway");
        spread["minDomains"] = Value::Null;
    }
    for toleration in spec["tolerations"].as_array_mut().into_iter().flatten() {
        toleration["effect"] = json!(pick(rng, &["", "NoSchedule", "PreferNoSchedule"]));
    }
}

struct Attempt {
    pod: String,
    /// Empty unless several nodes were feasible.
    scores: Vec<(String, i64)>,
}

/// Each pod's last attempt, in the order in which they were made.
fn placements(lab: &Lab) -> Vec<Attempt> {
    let enabled = PLUGINS.map(|(name, weight)| json!({"name": name, "weight": weight}));
    let none = json!([{"name": "*"}]);
    let plugins =
        json!({"score": {"disabled": none, "enabled": enabled}, "postFilter": {"disabled": none}});
    let config = json!({
        "percentageOfNodesToScore": 100,
        "profiles": [{"schedulerName": "yunikorn", "plugins": plugins}],
    });
    let scheduler = Daemon::spawn_kube_scheduler_logging_scores(lab, config).unwrap();
    wait_for("kube-scheduler to try every pod", PATIENCE, || {
        let tried = lab.api().pods()?.into_iter().filter(|pod| pod.scheduled().is_some());
        Ok((tried.filter(|pod| pod.name().starts_with("probe")).count() == PROBES).then_some(()))
    })
    .unwrap();

    let mut attempts: Vec<Attempt> = Vec::new();
    for line in scheduler.log().lines() {
        let field = |name: &str| {
            let value = line.split_once(&format!(" {name}=")).unwrap().1.split(' ').next();
            value.unwrap().trim_matches('"').to_owned()
        };
        if line.contains("Attempting to schedule pod") {
            attempts.retain(|earlier| earlier.pod != field("pod"));
            attempts.push(Attempt { pod: field("pod"), scores: Vec::new() });
        } else if line.contains("Calculated node's final score for pod") {
            let score = (field("node"), field("score").parse().unwrap());
            attempts.last_mut().unwrap().scores.push(score);
        }
    }
    attempts
}
