//! The simulated API server's objects, and the settings read from them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use alicorn_core::engine::Config;
use alicorn_core::manifest::{Decoder, PlaceholderSettings};
use alicorn_core::model::{
    IneligibleReason, Instant, Pod, PodUid, Policy, Request, Resources, Text,
};
use alicorn_core::{ClaimOutcome, ClaimWrite, Event, Kind};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::claims::Claims;
use super::daemon_sets::DaemonSets;
use super::defaults::{Defaults, ephemeral_claims};
use super::input::{Object, Role};
use super::owners::Owners;
use super::storage::Storage;
use super::timeline::{self, Happening, Timeline};
use super::webhook::Webhook;
use super::workloads;
use crate::findings::Findings;
use crate::json::Manifest;
use crate::queue_file::{self, Selection};
use crate::{ConfigMap, Keys, SchedulerNames, decode, scheduler_maps};

const CREATED: &str = "/metadata/creationTimestamp";

pub(super) struct ObjectStore {
    pub config: Config,
    pub placeholders: PlaceholderSettings,
    /// Each pod with its manifest, which is decoded again once it has a node. One from a recording has none.
    pub pods: BTreeMap<PodUid, (Arc<Pod>, String)>,
    pub storage: Storage,
    claims: Claims,
    /// Every other object, and each new version of a ResourceClaim, until the scheduler is shown it.
    pub others: Vec<Event>,
    pub owners: Owners,
    /// `None` unless time passes.
    pub timeline: Option<Timeline>,
    pub run_times: BTreeMap<PodUid, Duration>,
    /// When objects are created from now on. Without it, each is a second newer than the last.
    pub clock: Option<Instant>,
    decoder: Decoder,
    defaults: Defaults,
    /// When the newest object was made, in Unix seconds.
    newest: i64,
}

impl ObjectStore {
    /// `queues` takes the place of the queue file in the ConfigMaps.
    pub fn new(
        objects: Vec<Object>,
        maps: &[&ConfigMap],
        queues: Option<Config>,
        webhook: Option<Webhook>,
        names: &SchedulerNames,
        findings: &mut Findings,
    ) -> Self {
        findings.faults.extend(scheduler_maps::check_keys(maps).faults);
        let keys = Keys::read(maps, None).unwrap_or_default();
        let mut decoder = keys.decoder(names);
        let finished = finished_members(&objects, &mut decoder);
        let ended = objects.iter().filter(|it| it.is(Kind::Pods) && !workloads::is_live(&it.json));
        let ended = Vec::from_iter(ended.map(|it| PodUid::from(it.json.text("/metadata/uid"))));
        let defaults = Defaults::new(&objects);
        let daemon_sets = DaemonSets::new(&objects, &defaults);
        let (objects, owners) =
            workloads::expand(objects, &daemon_sets, webhook.as_ref(), findings);
        let is_timed = objects.iter().any(|it| it.is(Kind::Pods) && timeline::is_timed(&it.json));
        if is_timed && owners.unstarted() > workloads::MOST_PODS {
            findings.faults.push(format!(
                "the Jobs' completions would take more than {} further pods",
                workloads::MOST_PODS
            ));
        }
        let times = objects.iter().filter_map(|it| it.json.text(CREATED).parse::<Timestamp>().ok());
        let mut store = Self {
            config: queues.unwrap_or_else(|| config(maps, findings)),
            pods: BTreeMap::new(),
            storage: Storage::default(),
            claims: Claims::new(&objects),
            others: finished,
            owners,
            timeline: is_timed.then(Timeline::default),
            run_times: BTreeMap::new(),
            clock: None,
            decoder,
            placeholders: keys.placeholders,
            defaults,
            newest: times.map(|time| time.as_second()).max().unwrap_or(0),
        };
        let (mut daemons, mut checked, mut placeholders) = (Vec::new(), None, 0);
        for object in missing_namespaces(&objects).into_iter().chain(objects) {
            let (place, is_stored) = (object.place.clone(), object.is_stored());
            let Role::Watched(kind) = object.role else { continue };
            let node = super::daemon_sets::node_of(&object.json).map(str::to_owned);
            if let Some(arrival) =
                (is_timed && kind == Kind::Pods).then(|| arrival_of(&object).transpose()).flatten()
            {
                // The pods of one workload are alike.
                let is_first = checked.replace(place.clone()).is_none_or(|it| it != place);
                match arrival.and_then(|at| store.postpone(at, object.json, is_first)) {
                    Ok(count) => placeholders = count.max(placeholders),
                    Err(cause) => {
                        findings.faults.extend(is_first.then(|| format!("{place}: {cause}")))
                    }
                }
                continue;
            }
            // The daemon would meet a stored object as it is. Any other, the API server would refuse.
            let list = if is_stored { &mut findings.warnings } else { &mut findings.faults };
            let outcome = store.create(kind, object.json);
            daemons.extend(outcome.clone().ok().zip(node).filter(|_| !is_stored));
            let finding = outcome.err().map(|cause| format!("{place}: {cause}"));
            // The pods of one workload share their faults.
            list.extend(finding.filter(|finding| list.last() != Some(finding)));
        }
        ended.iter().for_each(|pod| store.release_claims(pod));
        store.bind_foreign_daemons(daemons);
        store.storage.reconcile();
        let count = store.placeholders_wanted().max(placeholders);
        if count > workloads::MOST_PODS {
            findings.faults.push(format!(
                "the task groups would make {count} placeholders, which is more than {}",
                workloads::MOST_PODS
            ));
        }
        store
    }

    /// Has the pod created then. With `checks`, it finds its faults now, and returns how many placeholders it asks for.
    fn postpone(&mut self, at: Duration, mut json: Value, checks: bool) -> Result<u64, String> {
        json.set(CREATED, Value::Null);
        let mut placeholders = 0;
        if checks {
            let mut trial = json.clone();
            trial.fill("/metadata/uid", "trial");
            self.defaults.apply(Kind::Pods, &mut trial)?;
            let event = decode(Kind::Pods, &mut self.decoder, &trial.to_string())?;
            flaw(&event).map_or(Ok(()), |it| Err(it.to_string()))?;
            if let Event::PodSeen(pod) = event {
                placeholders = placeholders_of(&pod).unwrap_or(0);
            }
        }
        self.timeline.get_or_insert_default().add(at, Happening::Creation(json));
        Ok(placeholders)
    }

    /// Another scheduler has no choice of node for a DaemonSet's pod, so it is known which room that pod will take.
    fn bind_foreign_daemons(&mut self, daemons: Vec<(String, String)>) {
        let mut free = BTreeMap::<String, Resources>::new();
        for event in self.others.iter().filter(|_| !daemons.is_empty()) {
            if let Event::NodeSeen(node) = event {
                free.insert(node.name.to_string(), node.allocatable.clone());
            }
        }
        for (pod, _) in self.pods.values() {
            let room = pod.node.as_ref().and_then(|node| free.get_mut(node.as_str()));
            if let (Some(room), Request::Exact(request)) = (room, &pod.request) {
                *room -= request;
            }
        }
        for (uid, node) in daemons {
            let uid = PodUid::from(uid);
            if let (Some((pod, _)), Some(room)) = (self.pods.get(&uid), free.get_mut(&node))
                && let (None, None, Request::Exact(request)) =
                    (&pod.submission, &pod.node, &pod.request)
                && request.iter().all(|(resource, amount)| amount <= room.get(resource))
            {
                *room -= request;
                // Any flaw of the pod was reported when it was created.
                let _ = self.bind(&uid, &node);
            }
        }
    }

    pub fn bind(&mut self, uid: &PodUid, node: &str) -> Result<(), String> {
        let (pod, json) = self.pods.get_mut(uid).ok_or("it is bound, and gone")?;
        if json.is_empty() {
            Arc::make_mut(pod).node = Some(node.into());
            return Ok(());
        }
        let mut json: Value = serde_json::from_str(json).map_err(|cause| cause.to_string())?;
        json.set("/spec/nodeName", node);
        self.put(Kind::Pods, json.to_string())
    }

    /// At most, for the gangs that have a pod without a node.
    fn placeholders_wanted(&self) -> u64 {
        let waiting = self.pods.values().filter(|(pod, _)| pod.node.is_none());
        let gangs = waiting.filter_map(|(pod, _)| {
            Some((&pod.submission.as_ref()?.application, placeholders_of(pod)?))
        });
        BTreeMap::from_iter(gangs).values().sum()
    }

    pub fn start(&self) -> Instant {
        Instant(u64::try_from(self.newest).unwrap_or(0).saturating_add(1) * 1000)
    }

    /// Stores an object, even one that is flawed, and returns its UID.
    pub fn create(&mut self, kind: Kind, mut json: Value) -> Result<String, String> {
        let is_new = json.text("/metadata/uid").is_empty();
        if is_new {
            // New objects come after those of a dump, in the order of the input.
            self.newest += 1;
            json.set("/metadata/uid", format!("simulated-{:012}", self.newest));
            self.defaults.apply(kind, &mut json)?;
        }
        if is_new || self.clock.is_some() {
            let second = self.clock.map_or(self.newest, |it| (it.0 / 1000) as i64);
            json.fill(
                CREATED,
                Timestamp::from_second(second).unwrap_or(Timestamp::MAX).to_string(),
            );
        }
        let uid = json.text("/metadata/uid").to_owned();
        if kind == Kind::Pods && self.pods.contains_key(&uid.as_str().into()) {
            // A pod of a dump that was copied and renamed.
            json.set("/metadata/uid", "");
            return self.create(kind, json);
        }
        if kind == Kind::Pods && self.timeline.is_some() {
            self.run_times.extend(timeline::run_time(&json)?.map(|it| (uid.as_str().into(), it)));
        }
        if kind == Kind::Pods {
            for claim in self.claims.generate(&mut json) {
                self.create(Kind::ResourceClaims, claim)
                    .map_err(|cause| format!("its ResourceClaimTemplate: {cause}"))?;
            }
        }
        if is_new && kind == Kind::Pods {
            for claim in ephemeral_claims(&json) {
                self.create(Kind::Claims, claim)
                    .map_err(|cause| format!("its ephemeral volume: {cause}"))?;
            }
        } else if kind == Kind::Volumes {
            json.fill("/status/phase", "Available");
        }
        let json =
            if kind == Kind::ResourceClaims { self.claims.keep(json) } else { json.to_string() };
        self.put(kind, json).map(|()| uid)
    }

    pub fn write_claim(&mut self, write: &ClaimWrite) -> serde_json::Result<ClaimOutcome> {
        let written = self.claims.patch(&write.claim, &serde_json::from_str(write.patch.as_str())?);
        let outcome =
            if written.is_some() { ClaimOutcome::Written } else { ClaimOutcome::Conflict };
        self.put_claims(written);
        Ok(outcome)
    }

    pub fn release_claims(&mut self, pod: &PodUid) {
        let released = self.claims.release(pod.as_str());
        self.put_claims(released);
    }

    fn put_claims(&mut self, versions: impl IntoIterator<Item = String>) {
        for json in versions {
            // Any flaw of the claim was reported when it was created.
            let _ = self.put(Kind::ResourceClaims, json);
        }
    }

    fn put(&mut self, kind: Kind, json: String) -> Result<(), String> {
        let event = decode(kind, &mut self.decoder, &json)?;
        let flaw = flaw(&event).map(Text::to_string);
        if let Event::PodSeen(pod) = event {
            self.pods.insert(pod.uid.clone(), (pod, json));
        } else if let Event::StorageSeen(object) = event {
            self.storage.keep(object);
        } else {
            self.others.push(event);
        }
        flaw.map_or(Ok(()), Err)
    }
}

/// When time passes. `None` for a pod that is there before the start.
fn arrival_of(pod: &Object) -> Result<Option<Duration>, String> {
    timeline::run_time(&pod.json)?;
    let has_node =
        super::daemon_sets::node_of(&pod.json).is_some() || pod.json.at("/spec/nodeName").is_some();
    Ok(timeline::arrival(&pod.json)?.or((!pod.is_stored() && !has_node).then_some(Duration::ZERO)))
}

fn placeholders_of(pod: &Pod) -> Option<u64> {
    Some(
        pod.submission
            .as_ref()?
            .task_groups
            .as_ref()?
            .groups
            .iter()
            .map(|it| u64::from(it.size))
            .sum(),
    )
}

/// They are not reported, but they tell the scheduler that their gangs have started.
fn finished_members(objects: &[Object], decoder: &mut Decoder) -> Vec<Event> {
    let ended = objects.iter().filter(|it| it.is(Kind::Pods) && !workloads::is_live(&it.json));
    let pods = ended.filter_map(|it| decoder.pod(&it.json.to_string()).ok());
    pods.filter(Pod::is_finished_member).map(|pod| Event::PodSeen(pod.into())).collect()
}

fn flaw(event: &Event) -> Option<&Text> {
    if let Event::PodSeen(pod) = event {
        match (&pod.request, pod.submission.as_ref().and_then(|it| it.obstacle.as_ref())) {
            (Request::Unreadable { cause }, _) | (_, Some(IneligibleReason::Invalid { cause })) => {
                Some(cause)
            }
            _ => None,
        }
    } else if let Event::NodeSeen(node) = event {
        node.warnings.first()
    } else if let Event::StorageSeen(object) = event {
        object.fault()
    } else if let Event::PolicySeen(Policy::Budget(budget)) = event {
        budget.fault.as_ref()
    } else {
        None
    }
}

fn missing_namespaces(objects: &[Object]) -> Vec<Object> {
    let mut missing = BTreeSet::from_iter(objects.iter().map(Object::namespace));
    for name in objects.iter().filter(|it| it.is(Kind::Namespaces)).map(Object::name).chain([""]) {
        missing.remove(name);
    }
    let namespace = |name: &str| Object {
        role: Role::Watched(Kind::Namespaces),
        place: format!("namespace {name}").into(),
        json: json!({ "metadata": { "name": name } }),
    };
    missing.into_iter().map(namespace).collect()
}

fn config(maps: &[&ConfigMap], findings: &mut Findings) -> Config {
    let Some(Selection { map_name, key, text, .. }) = queue_file::select(maps) else {
        return Config::default();
    };
    let locate =
        |finding: &dyn std::fmt::Display| format!("{key} in ConfigMap {map_name}: {finding}");
    match text.map(|text| Config::parse(&text)) {
        Ok(Ok(config)) => {
            findings.warnings.extend(config.warnings().iter().map(|it| locate(it)));
            return config;
        }
        Ok(Err(error)) => findings.faults.extend(error.faults().iter().map(|it| locate(it))),
        Err(cause) => findings.faults.push(locate(&cause)),
    }
    Config::default()
}
