//! The model is a shim that is asked every time. Its answers change whenever the protocol lets them.

use std::collections::BTreeSet;
use std::sync::Arc;

use alicorn_core::FitCache;
use alicorn_core::model::{NodeName, Resources};
use alicorn_core::si::{
    Allocation, AllocationKey, DryRunChange, FitClass, Release, Request, Scope,
};
use fastrand::Rng;

const NODES: usize = 16;
const CLASSES: u64 = 3;
/// The one class that is not inert.
const ANTI_AFFINE: FitClass = FitClass(0);

struct Shim {
    random: Rng,
    admits: BTreeSet<(FitClass, NodeName)>,
}

fn node(number: usize) -> NodeName {
    format!("n{number}").into()
}

fn key() -> AllocationKey {
    AllocationKey { pod: "p".into(), round: 0 }
}

impl Shim {
    /// Draws new answers for the classes and nodes that `is_affected` names.
    fn change(&mut self, is_affected: impl Fn(FitClass, &NodeName) -> bool) {
        let pairs = (0..CLASSES).flat_map(|it| (0..NODES).map(move |n| (FitClass(it), node(n))));
        for pair in pairs.filter(|(class, node)| is_affected(*class, node)) {
            if self.random.bool() && !self.admits.remove(&pair) {
                self.admits.insert(pair);
            }
        }
    }

    fn request(&mut self) -> Request {
        let (class, node) =
            (FitClass(self.random.u64(..CLASSES)), node(self.random.usize(..NODES)));
        let capacity = Resources::default();
        let mut allocation = Allocation::new(key(), capacity.clone());
        allocation.node = self.random.bool().then(|| node.clone());
        let request = match self.random.u8(..11) {
            0 => Request::CreateNode { node, capacity },
            1 => Request::ResizeNode { node, capacity },
            2 => Request::DrainNode(node),
            3 => Request::OpenNode(node),
            4 => Request::RemoveNode(node),
            5 => Request::AddApplication(Arc::default()),
            6 => Request::RemoveApplication("a".into()),
            7 => Request::Allocate(allocation.into()),
            8 => Request::Release(Release::stopped(key(), None)),
            9 => Request::Reconsider(Scope::Class(class)),
            _ => Request::Reconsider(Scope::Node(node)),
        };
        match &request {
            Request::AddApplication(_) => {}
            Request::Allocate(ask) if ask.node.is_none() => {}
            Request::Reconsider(Scope::Class(named)) => self.change(|class, _| class == *named),
            Request::Reconsider(Scope::Node(named)) => self.change(|_, node| node == named),
            _ => self.change(|_, _| true),
        }
        request
    }
}

#[test]
fn no_answer_is_stale_and_an_inert_class_is_not_asked_about_twice() {
    let mut prefetches = 0;
    for seed in 0..100 {
        let mut shim = Shim { random: Rng::with_seed(seed), admits: BTreeSet::new() };
        let (mut cache, calm) = (FitCache::default(), shim.random.u8(2..100));
        for number in 0..NODES {
            cache.observe(&Request::CreateNode {
                node: node(number),
                capacity: Resources::default(),
            });
        }
        shim.change(|_, _| true);
        for step in 0..300 {
            if shim.random.u8(..calm) == 0 {
                cache.observe(&shim.request());
                continue;
            }
            let is_inert = shim.random.u8(..calm) != 0;
            let class = if is_inert { FitClass(shim.random.u64(1..CLASSES)) } else { ANTI_AFFINE };
            let first = shim.random.usize(..NODES);
            let nodes = Vec::from_iter((first..NODES).take(shim.random.usize(1..3)).map(node));
            let is_dry_run = shim.random.u8(..8) == 0;
            let supposing =
                Vec::from_iter(is_dry_run.then(|| DryRunChange::Removed { key: key() }));
            // A dry run turns every answer round, so that it shows if one is mistaken for the other.
            let admits =
                |node: &NodeName| shim.admits.contains(&(class, node.clone())) != is_dry_run;
            let expected = Vec::from_iter(nodes.iter().filter(|node| admits(node)).cloned());

            let answer = cache.admitting(class, &nodes, &supposing, |asked| {
                prefetches += usize::from(asked.len() > nodes.len());
                (asked.iter().map(admits).collect(), is_inert)
            });

            assert_eq!(answer, expected, "seed {seed}, step {step}");
            if is_inert && !is_dry_run {
                let again =
                    cache.admitting(class, &nodes, &[], |_| panic!("seed {seed} asks twice"));
                assert_eq!(again, expected, "seed {seed}, step {step}");
            }
            // The engine may place the pod, and the shim sends no request about that.
            let may_repel = !is_inert && !answer.is_empty();
            if !answer.is_empty() {
                shim.change(|class, _| may_repel || class == ANTI_AFFINE);
            }
        }
    }
    assert!(prefetches > 100, "{prefetches}");
}
