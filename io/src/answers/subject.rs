//! Why a job waits, when it may start, and who preempted it.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;

use alicorn_core::EventReason;
use alicorn_core::model::{Pod, QueuePath, Text, WorkloadId};
use serde::{Deserialize, Serialize};

use super::top::{Tally, dominant_share};
use super::{ApplicationRow, Decision, QueueRow, Snapshot};

const MOST_ROWS: usize = 20;
/// Of the waiting pods, so many are explained.
const MOST_EXPLAINED: usize = 50;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Application,
    Job,
    PodGroup,
    Queue,
}

#[derive(Clone)]
pub(crate) struct Subject {
    kind: Kind,
    /// `None` for any.
    namespace: Option<String>,
    name: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Answer {
    pub subject: String,
    pub running: usize,
    pub waiting: usize,
    pub causes: Vec<Cause>,
    pub seconds_to_time_out: Option<u64>,
    /// Those that its pods belong to, in the order of `alicorn top`.
    pub applications: Vec<ApplicationRow>,
    /// Of a queue: the applications that have the most of it.
    pub holders: Vec<ApplicationRow>,
    pub queue: Option<QueueRow>,
    pub preemptions: Vec<Decision>,
}

/// Of the pods with one reason, the one that has waited longest speaks for all.
#[derive(Serialize, Deserialize)]
pub(crate) struct Cause {
    pub pod: String,
    pub reason: Text,
    pub message: Text,
}

impl Subject {
    /// Such as `job/etl` or `job/team/etl`. `namespace` counts if the text has none.
    pub fn parse(text: &str, namespace: Option<&str>) -> Option<Self> {
        let (kind, name) = text.split_once('/').filter(|(_, name)| !name.is_empty())?;
        let kind = match kind.to_ascii_lowercase().as_str() {
            "application" | "app" => Kind::Application,
            "job" | "jobs" | "job.batch" => Kind::Job,
            "podgroup" | "pg" => Kind::PodGroup,
            "queue" => Kind::Queue,
            _ => return None,
        };
        let (namespace, name) = match kind {
            Kind::Job | Kind::PodGroup => {
                name.split_once('/').map_or((namespace, name), |(it, name)| (Some(it), name))
            }
            Kind::Application | Kind::Queue => (None, name),
        };
        let is_whole = name.split('.').next().is_some_and(|it| it.eq_ignore_ascii_case("root"));
        let path = QueuePath::parse(&format!("{}{name}", if is_whole { "" } else { "root." }));
        let name = path.filter(|_| kind == Kind::Queue).map_or(name.into(), |it| it.to_string());
        Some(Self { kind, namespace: namespace.map(Into::into), name })
    }

    pub fn includes(&self, pod: &Pod, queue: Option<&QueuePath>) -> bool {
        use WorkloadId::{KubernetesPodGroup, PodGroup, VolcanoPodGroup};
        let Some(own) = &pod.submission else { return false };
        let is_named = |name: &Text| name.as_str() == self.name;
        self.namespace.as_ref().is_none_or(|it| it == pod.namespace.as_str())
            && match self.kind {
                Kind::Application => own.application.as_str() == self.name,
                Kind::Job => pod.labels.iter().any(|(key, it)| {
                    matches!(key.as_str(), "batch.kubernetes.io/job-name" | "job-name")
                        && is_named(it)
                }),
                Kind::PodGroup => {
                    matches!(&own.workload, Some(PodGroup(_, it) | VolcanoPodGroup(_, it) | KubernetesPodGroup(_, it)) if is_named(it))
                }
                Kind::Queue => queue
                    .and_then(|it| it.as_str().strip_prefix(&self.name))
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('.')),
            }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.kind {
            Kind::Application => "application/",
            Kind::Job => "job/",
            Kind::PodGroup => "podgroup/",
            Kind::Queue => "queue/",
        })?;
        self.namespace.iter().try_for_each(|it| write!(f, "{it}/"))?;
        f.write_str(&self.name)
    }
}

impl Snapshot {
    /// The error says why there is nothing to tell.
    pub fn answer(&self, subject: &Subject) -> Result<Answer, String> {
        let queue_of = |pod: &Pod| self.state.queue_of(pod);
        let pods = self
            .state
            .standings()
            .map(|(it, _)| it)
            .filter(|it| !it.finished && subject.includes(it, queue_of(it)));
        let mut pods = Vec::from_iter(pods);
        let namespaces = BTreeSet::from_iter(pods.iter().map(|it| it.namespace.as_str()));
        if namespaces.len() > 1 && matches!(subject.kind, Kind::Job | Kind::PodGroup) {
            let some = Vec::from_iter(namespaces.into_iter().take(MOST_ROWS)).join(", ");
            return Err(format!(
                "{subject} is in several namespaces: {some}; choose one with --namespace"
            ));
        }
        let preemptions = self.decisions(MOST_ROWS, |pod, queue, why| {
            why == EventReason::Preempted && subject.includes(pod, queue)
        });
        let queues = (subject.kind == Kind::Queue).then(|| self.queues());
        let queue = queues.into_iter().flatten().find(|it| it.name.as_str() == subject.name);
        if pods.is_empty() && preemptions.is_empty() && queue.is_none() {
            let why = if subject.kind == Kind::Queue {
                "there is no such queue"
            } else {
                "none of its pods waits or runs under this scheduler"
            };
            return Err(format!("{subject} not found: {why}"));
        }
        pods.retain(|it| it.node.is_none() && !it.terminating);
        // A gang's real cause is on its placeholders.
        pods.sort_by_key(|it| (!it.is_placeholder(), it.created, &it.name));
        let (mut explain, mut reasons) = (self.state.explainer(), BTreeSet::new());
        let explained =
            pods.iter().take(MOST_EXPLAINED).filter_map(|it| explain(&it.namespace, &it.name));
        let causes = explained.filter(|it| reasons.insert(it.reason.clone()));
        let mut causes = Vec::from_iter(causes.map(|it| Cause {
            pod: it.pod.to_string(),
            reason: it.reason,
            message: it.message,
        }));
        causes.sort_by_key(|it| it.reason.as_str() == "WaitingForGang");
        let time_outs = pods
            .iter()
            .filter(|_| subject.kind != Kind::Queue)
            .filter_map(|it| self.state.time_out(it));

        let mut tallies = self.tallies(|pod, queue| subject.includes(pod, queue));
        let (running, waiting) = tallies.iter().fold((0, 0), |(running, waiting), it| {
            (running + it.row.running, waiting + it.row.waiting)
        });
        let holders = queue.iter().flat_map(|queue| holders(&tallies, queue)).collect();
        tallies.retain(|it| queue.is_none() || it.row.waiting > 0);
        Ok(Answer {
            subject: subject.to_string(),
            running,
            waiting,
            causes,
            seconds_to_time_out: time_outs.min().map(|it| self.seconds_until(it)),
            applications: self.explained(tallies.into_iter().take(MOST_ROWS)),
            holders,
            queue,
            preemptions,
        })
    }
}

fn holders(tallies: &[Tally<'_>], queue: &QueueRow) -> Vec<ApplicationRow> {
    let mut all =
        Vec::from_iter(tallies.iter().map(|it| &it.row).filter(|it| !it.allocated.is_zero()));
    all.sort_by_cached_key(|it| {
        Reverse(dominant_share(&it.allocated, |it| queue.max.get(it).copied().unwrap_or(0)))
    });
    all.into_iter().take(MOST_ROWS).cloned().collect()
}
