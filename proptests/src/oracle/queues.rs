//! The queues that applications end up in.

use std::collections::BTreeMap;
use std::sync::Arc;

use alicorn_core::invariants::Invariant::RestartEquivalence;
use alicorn_core::model::{Amount, ApplicationId, Pod, Resources};

use super::is_live;
use crate::cluster::{ApiServer, Plan, RECOVERY_QUEUE};
use crate::engines::Ledger;
use crate::failure::{Verdict, demand};

/// In millicores.
pub(super) fn cores(resources: &Resources) -> Amount {
    resources.get(&"vcore".into())
}

/// The application's oldest pod or, if a pod has saved that, its first.
pub(super) fn first_pod(api: &ApiServer, id: &ApplicationId) -> Option<Pod> {
    let is_member = |pod: &&Arc<Pod>| {
        is_live(pod) && pod.submission.as_ref().is_some_and(|it| it.application == *id)
    };
    let saved =
        |pod: &Pod| pod.saved.as_ref().filter(|it| it.application == *id)?.first_pod.clone();
    let mut pod = Pod::clone(
        api.pods
            .values()
            .filter(is_member)
            .min_by_key(|pod| (saved(pod).is_none(), pod.created))?,
    );
    if let Some(first) = saved(&pod) {
        let own = Arc::make_mut(pod.submission.as_mut()?);
        (pod.namespace, own.queue, own.user) = (first.namespace, first.queue, first.user);
    }
    Some(pod)
}

/// A fresh process gives each application the queue and user of its first pod, whatever the order of the list.
pub(crate) fn check_recovered_applications(
    api: &ApiServer,
    plan: &Plan,
    ledger: &Ledger,
) -> Verdict {
    for (id, (queue, user)) in &ledger.applications {
        let first = first_pod(api, id);
        let expected = first.as_ref().and_then(|pod| {
            Some((
                plan.place(pod, &[]).unwrap_or(RECOVERY_QUEUE.into()),
                &pod.submission.as_ref()?.user,
            ))
        });
        let held = Some((queue.to_string(), user));
        demand!(
            held == expected,
            RestartEquivalence,
            "{id} is recovered as {held:?}, not {expected:?}"
        );
    }
    Ok(())
}

/// Whether it makes no difference which of an application's pods came first.
pub(crate) fn applications_are_uniform(pods: &[Arc<Pod>]) -> bool {
    let mut first = BTreeMap::new();
    pods.iter().filter_map(|pod| Some((pod, pod.submission.as_ref()?))).all(|(pod, submission)| {
        let settings = (&pod.namespace, &submission.queue, &submission.user);
        *first.entry(&submission.application).or_insert(settings) == settings
    })
}

/// For the applications that have something running.
pub(crate) fn check_same_applications(before: &Ledger, after: &Ledger) -> Verdict {
    for id in before.residents.iter().filter_map(|(_, allocation)| allocation.application.as_ref())
    {
        let (old, new) = (before.applications.get(id), after.applications.get(id));
        demand!(old == new, RestartEquivalence, "a restart turns {id} from {old:?} into {new:?}");
    }
    Ok(())
}
