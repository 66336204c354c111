//! How well a node suits a pod's claims: by which of `firstAvailable` it can give, and by fragmentation.

use super::Devices;
use super::fragmentation::cores_and_memory;
use super::needs::{Claimed, DeviceProfile, Needs};
use crate::fit::NodeInfo;
use crate::model::{Pod, Request};
use crate::si::Score;

/// The first nodes in the order are the fullest. Looking further packs no better, and costs time.
const MOST_COMPARED: usize = 64;
/// For each step down a list of `firstAvailable`. The whole list weighs as much as a preferred node affinity.
const POINTS_PER_RANK: i64 = 25;

impl Devices {
    pub(in crate::fit) fn may_prefer(&self, profile: Option<&DeviceProfile>) -> bool {
        !self.shapes.is_empty() || profile.is_some_and(|it| self.has_alternatives(it))
    }

    pub(in crate::fit) fn add_scores(
        &self,
        pod: &Pod,
        profile: Option<&DeviceProfile>,
        nodes: &[&NodeInfo],
        scores: &mut [Score],
    ) {
        let needs = profile.map_or(Some(Needs::new(self)), |it| self.needs(&it.claims));
        let (Some(needs), Request::Exact(request)) = (needs, &pod.request) else { return };
        let has_alternatives = profile.is_some_and(|it| self.has_alternatives(it));
        for (place, (info, score)) in nodes.iter().zip(scores).enumerate() {
            let fragmentation = needs.fragmentation().filter(|_| place < MOST_COMPARED);
            score.fragmentation = if needs.fragmentation().is_some() { i64::MAX } else { 0 };
            let Some(node) = info.node().filter(|_| has_alternatives || fragmentation.is_some())
            else {
                continue;
            };
            let free = node.allocatable.minus(&info.charged(node));
            let [before, after] = [&free, &free.minus(request)].map(cores_and_memory);
            let devices = needs.on(node, self.free_up_to());
            let was = fragmentation.map(|it| (it, it.of(&devices, before, None)));
            let Ok((picks, devices)) = needs.find(devices, was.map(|_| after)) else { continue };
            let rank = picks.iter().map(|it| it.rank).max().unwrap_or(0);
            score.points -= POINTS_PER_RANK * rank as i64;
            score.is_ideal &= rank == 0;
            if let Some((fragmentation, was)) = was {
                score.fragmentation = fragmentation.of(&devices, after, None).saturating_sub(was);
                // A pod that takes no device cannot make it less.
                score.is_ideal &=
                    nodes.len() >= MOST_COMPARED || (picks.is_empty() && score.fragmentation == 0);
            }
        }
    }

    fn has_alternatives(&self, profile: &DeviceProfile) -> bool {
        let specs = profile.claims.iter().filter_map(|claimed| match claimed {
            Claimed::Like(spec) => Some(spec),
            Claimed::Named(id) => Some(&self.claims.get(id)?.seen.as_ref()?.spec),
        });
        specs.flat_map(|it| &it.requests).any(|alternatives| alternatives.len() > 1)
    }
}
