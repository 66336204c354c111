//! kube-scheduler is the oracle: for generated pods in generated clusters, it and Alicorn must find the same nodes.
//!
//! `cargo lab conformance` runs more clusters than the test does by itself.

mod cluster;
mod devices;
mod oracle;
mod ours;
mod probes;
mod scores;
mod storage;

use std::collections::{BTreeMap, BTreeSet};
use std::env;

use alicorn_lab::Lab;
use fastrand::Rng;

const NODES: usize = 12;
const PROBES: usize = 150;
/// Fewer clusters than this need not reach every filter.
const CLUSTERS_FOR_COVERAGE: u64 = 4;

/// kube-scheduler's words for each way in which one of its filters rejects. `NodeName` cannot reject a pending pod.
const REJECTIONS: &[&str] = &[
    "node(s) were unschedulable",
    "node(s) had untolerated taint",
    "didn't match Pod's node affinity/selector",
    "didn't have free ports",
    "Too many pods",
    "Insufficient cpu",
    "Insufficient example.com/gpu",
    "node(s) had no available disk",
    "ReadWriteOncePod access mode",
    "exceed max volume count",
    "didn't match PersistentVolume's node affinity",
    "didn't find available persistent volumes to bind",
    "did not have enough free storage",
    "unbound immediate PersistentVolumeClaims",
    "had no available volume zone",
    "didn't match pod topology spread constraints",
    "(missing required label)",
    "didn't match pod affinity rules",
    "didn't match pod anti-affinity rules",
    "didn't satisfy existing pods anti-affinity rules",
];

type Nodes = BTreeSet<String>;

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn the_feasible_nodes_are_those_of_kube_scheduler() {
    let (first_seed, clusters) = first_seed_and_clusters();
    let mut tally = Tally::default();
    for seed in (0..clusters).map(|cluster| first_seed.wrapping_add(cluster)) {
        let (rng, lab) = (&mut Rng::with_seed(seed), Lab::start().unwrap());
        cluster::create(lab.api(), rng);
        let probes = (0..PROBES).map(|number| probes::create(lab.api(), rng, number)).collect();
        compare(lab, seed, probes, &mut tally);
    }
    tally.assert_agreement("filters");
    let Tally { passed, rejected, .. } = tally;
    if clusters >= CLUSTERS_FOR_COVERAGE {
        let never_passed = probes::FEATURES
            .iter()
            .map(|(name, _)| name)
            .filter(|name| !passed.contains_key(*name));
        let never_rejected = REJECTIONS.iter().filter(|words| !rejected.contains_key(*words));
        assert_eq!(
            Vec::from_iter(never_passed.chain(never_rejected)),
            [] as [&&str; 0],
            "never reached"
        );
    }
}

fn first_seed_and_clusters() -> (u64, u64) {
    let setting =
        |name, default| env::var(name).map_or(default, |text| text.parse::<u64>().expect(name));
    (setting("ALICORN_SEED", 0), setting("ALICORN_CLUSTERS", 1))
}

#[derive(Default)]
struct Tally {
    verdicts: usize,
    feasible: usize,
    passed: BTreeMap<&'static str, usize>,
    rejected: BTreeMap<&'static str, usize>,
    differences: Vec<String>,
}

impl Tally {
    fn assert_agreement(&self, subject: &str) {
        let Self { verdicts, feasible, passed, rejected, differences } = self;
        println!("{subject}: {verdicts} verdicts, {feasible} of them feasible");
        println!("pods that used a feature and found a node: {passed:#?}");
        println!("pods for which a filter rejected a node: {rejected:#?}");
        assert!(
            differences.is_empty(),
            "{} differences:\n{}",
            differences.len(),
            differences.join("\n\n")
        );
        assert!(0 < *feasible && feasible < verdicts);
    }
}

fn compare(mut lab: Lab, seed: u64, probes: Vec<probes::Probe>, tally: &mut Tally) {
    let ours = ours::feasible_nodes(lab.api());
    let theirs = oracle::verdicts(&mut lab, PROBES);
    for probe in probes {
        let (ours, theirs) = (&ours[&probe.name], &theirs[&probe.name]);
        tally.verdicts += NODES;
        tally.feasible += theirs.feasible.len();
        for feature in probe.features.iter().filter(|_| !theirs.feasible.is_empty()) {
            *tally.passed.entry(feature).or_default() += 1;
        }
        for words in REJECTIONS.iter().filter(|words| theirs.summary.contains(**words)) {
            *tally.rejected.entry(words).or_default() += 1;
        }
        if *ours != theirs.feasible {
            let oracle::Verdict { feasible, summary } = theirs;
            tally.differences.push(format!(
                "seed {seed}: we find {ours:?}, kube-scheduler {feasible:?} ({summary}) for {}",
                probe.manifest
            ));
        }
    }
}

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

fn one_in(rng: &mut Rng, odds: usize) -> bool {
    rng.usize(..odds) == 0
}
