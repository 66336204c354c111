//! The released items of `alicorn-core`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Debug, Display};
use std::ops::{Add, AddAssign, Range, SubAssign};
use std::sync::Arc;
use std::time::Duration;

use alicorn_core::engine::{
    ApplicationDetail, ApplicationReport, AskReport, Census, Config, ConfigError, Counts, Engine,
    EventRecord, FilterReport, Finding, HealthCheck, Milestone, NodeReport, PartitionSettings,
    QueueReport, QueueSettings, QueueUsage, Resident, RuleReport, Story, UsageReport,
};
use alicorn_core::invariants::reference::Scene;
use alicorn_core::invariants::{Checker, Invariant, Violation};
use alicorn_core::manifest::{Decoder, PlaceholderSettings, QuantityError, Unidentified};
use alicorn_core::model::{
    Amount, ApplicationId, Attachment, Budget, BudgetName, Claim, ClaimId, ClaimName, ClaimRef,
    ClaimUid, ClaimUse, Constraints, CsiDriver, CsiNode, Device, Disk, DriverName, HostPort,
    Instant, Labels, Namespace, NamespaceName, Node, NodeConstraints, NodeName, NodeTerm, NodeUid,
    Obstacle, Operator, Placeholder, Pod, PodMatcher, PodName, PodRef, PodTerm, PodUid, PodVolumes,
    Policy, PolicyId, PriorityClassName, QueuePath, Requirement, ResourceName, ResourceVersion,
    Resources, Selector, Shape, Spread, Statement, StorageCapacity, StorageClass, StorageClassName,
    StorageId, StorageObject, Submission, Taint, TaintEffect, TaskGroup, TaskGroups, Text,
    Toleration, UnixSeconds, User, Volume, VolumeName, VolumeUid, WorkloadId,
};
use alicorn_core::recording::{MAX_LINE_BYTES, Replay, ReplayError, Summary};
use alicorn_core::si::{
    Allocation, AllocationKey, Application, ApplicationState, Disruption, Fit, FitClass, GangTie,
    Holder, Placeholders, Release, Reply, Scope, Shortage, Stream, Supposition, Termination,
    UNKNOWN_APPLICATION,
};
use alicorn_core::{
    Announcement, Attempt, BindOutcome, Effect, Effects, Event, Explanation, Kind, Limits,
    ReadOutcome, Readiness, SourceState, Standing, State, VolumeWrite, WaitReason, WriteOutcome,
    manifest, model, recording, si, step,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Implements the one method that has no default.
struct AnyFit;

impl Fit for AnyFit {
    fn admitting(&mut self, _: FitClass, nodes: &[NodeName], _: &[Supposition]) -> Vec<NodeName> {
        nodes.to_vec()
    }
}

const _: fn(&State, &[AllocationKey]) -> Vec<Disruption> = |it, keys| it.fit().disruptions(keys);
const _: for<'a> fn(&'a Engine, &QueuePath) -> Option<&'a ApplicationId> =
    |it, queue| it.application_ids_in(queue)?.next();
const _: fn(Amount) -> i128 = |it| it;
const _: fn(Effects) -> smallvec::SmallVec<[Effect; 2]> = |it| it;

closed_structs! {
    HostPort { port: u16, protocol: Text, address: Option<Text> }
    NodeTerm { labels: Selector, name: Vec<Operator> }
    PodMatcher { labels: Option<Selector>, namespaces: Vec<NamespaceName>, namespace_selector: Option<Selector> }
    PodTerm { pods: PodMatcher, topology_key: Text }
    Spread { labels: Option<Selector>, topology_key: Text, max_skew: u32, min_domains: u32, honours_affinity: bool,
        honours_taints: bool }
    Taint { key: Text, value: Text, effect: TaintEffect }
    Toleration { key: Option<Text>, value: Option<Text>, effect: Option<TaintEffect> }
    Requirement { key: Text, operator: Operator }
    Selector { 0: Vec<Requirement> }
    PodRef { namespace: NamespaceName, name: PodName, uid: PodUid }
    User { name: Text, groups: Vec<Text> }
    ClaimId { namespace: NamespaceName, name: ClaimName }
    ClaimRef { id: ClaimId, uid: Option<ClaimUid> }
    ClaimUse { id: ClaimId, ephemeral_of: Option<PodUid> }
    Device { driver: DriverName, handle: Text }
    Disk { address: Vec<Text>, read_only: bool }
    Instant { 0: u64 }
    UnixSeconds { 0: i64 }
    AllocationKey { pod: PodUid, round: u32 }
    Placeholders { total: Resources, timeout: Duration, is_hard: bool }
    GangTie { name: Text, size: u32 }
    Release { key: AllocationKey, application: Option<ApplicationId>, termination: Termination, message: Text }
    FitClass { 0: u64 }
    Attempt { pod: PodUid, serial: u64 }
}

open_structs! {
    Census { at: Instant, running_applications: u64, allocations: usize }
    Counts { allocated: u64, released: u64, rejected_allocations: u64, new_applications: u64, accepted_applications:
        u64, rejected_applications: u64, completed_applications: u64, failed_applications: u64, removed_nodes: u64,
        rejected_nodes: u64 }
    Story { application: Arc<Application>, queue: QueuePath, submitted: Instant, started: Option<Instant>, milestones:
        Vec<(Instant, Milestone)>, rejection: Option<Text>, peak: BTreeMap<ResourceName, Amount>, spent:
        BTreeMap<ResourceName, Amount>, preempted: BTreeMap<ResourceName, Amount> }
    ApplicationDetail { story: Story, asks: Vec<AskReport>, allocations: Vec<(NodeName, Resident)> }
    ApplicationReport { id: ApplicationId, queue: QueuePath, user: User, is_running: bool, pending:
        Vec<Arc<Allocation>>, allocated: Vec<Arc<Allocation>> }
    AskReport { allocation: Arc<Allocation>, shortage: Option<(Instant, Shortage)> }
    FilterReport { denies: bool, users: Vec<Text>, groups: Vec<Text>, user_pattern: Option<Text>, group_pattern:
        Option<Text> }
    HealthCheck { name: &'static str, claim: &'static str, exceptions: Vec<String> }
    NodeReport { name: NodeName, capacity: Resources, allocated: Resources, occupied: Resources, available: Resources,
        schedulable: bool, residents: Vec<Resident>, reserved_for: Option<Arc<Allocation>>, claimants:
        Vec<Arc<Allocation>> }
    PartitionSettings { packs_nodes: bool, resource_weights: BTreeMap<ResourceName, f64>, preempts_between_queues: bool,
        preempts_over_quota: bool, rules: Vec<RuleReport> }
    QueueReport { path: QueuePath, is_leaf: bool, is_managed: bool, is_draining: bool, max: BTreeMap<ResourceName,
        Amount>, guaranteed: BTreeMap<ResourceName, Amount>, max_applications: Option<u64>, running_applications: u64,
        allocated: Resources, preempting: Resources, pending: Resources, priority: Option<i32>, children:
        Vec<QueueReport> }
    QueueSettings { max: BTreeMap<ResourceName, Amount>, guaranteed: BTreeMap<ResourceName, Amount>, max_applications:
        Option<u64>, properties: BTreeMap<Text, Text>, is_fair: bool, priority_first: bool, is_priority_fence: bool,
        priority_offset: i32, is_preemptable: bool, is_preemption_fence: bool, preemption_delay: Duration,
        quota_preemption_delay: Option<Duration>, template: Option<Box<QueueSettings>> }
    QueueUsage { allocated: Resources, running: BTreeSet<ApplicationId>, max: BTreeMap<ResourceName, Amount>,
        max_applications: Option<u64> }
    Resident { allocation: Arc<Allocation>, since: Instant, is_preempted: bool }
    RuleReport { name: &'static str, parameters: BTreeMap<&'static str, String>, filter: Option<FilterReport>, parent:
        Option<Box<RuleReport>> }
    UsageReport { applications: BTreeMap<ApplicationId, Option<Text>>, queues: BTreeMap<QueuePath, QueueUsage> }
    Violation { invariant: Invariant, detail: String, step: u64, event: Box<Event> }
    PlaceholderSettings { image: String, run_as_user: Option<u32>, run_as_group: Option<u32>, fs_group: Option<u32> }
    Constraints { node: Arc<NodeConstraints>, host_ports: Vec<HostPort>, affinity: Vec<PodTerm>, anti_affinity:
        Vec<PodTerm>, spread: Vec<Spread>, volumes: PodVolumes }
    NodeConstraints { selector: Selector, affinity: Option<Vec<NodeTerm>>, tolerations: Vec<Toleration>, features:
        Vec<Text> }
    Placeholder { name: PodName, originator: Arc<Pod>, group: TaskGroup }
    TaskGroup { name: Text, size: u32, resources: Resources, template: Text }
    TaskGroups { groups: Vec<TaskGroup>, timeout: Duration, is_hard: bool }
    Namespace { name: NamespaceName, labels: Labels, application_tags: Labels, warnings: Vec<Text> }
    Node { uid: NodeUid, name: NodeName, labels: Labels, allocatable: Resources, cordoned: bool, taints: Vec<Taint>,
        features: Vec<Text>, warnings: Vec<Text> }
    Pod { uid: PodUid, namespace: NamespaceName, name: PodName, created: UnixSeconds, labels: Labels, node:
        Option<NodeName>, finished: bool, terminating: bool, is_static: bool, priority: i32, request: model::Request,
        constraints: Arc<Constraints>, submission: Option<Arc<Submission>> }
    Submission { application: ApplicationId, queue: Text, user: User, application_tags: Labels, gates: Vec<Text>,
        obstacle: Option<Obstacle>, required_node: Option<NodeName>, allows_preemption: Option<bool>, priority_class:
        Option<PriorityClassName>, never_preempts: bool, task_groups: Option<Arc<TaskGroups>>, task_group: Text,
        is_placeholder: bool, workload: Option<WorkloadId>, run: Text, warnings: Vec<Text> }
    Budget { namespace: NamespaceName, name: BudgetName, selector: Option<Selector>, allowed: u32, disrupted:
        BTreeSet<PodName>, fault: Option<Text> }
    Attachment { name: Text, node: NodeName, attacher: DriverName, volume: Option<VolumeName>, fault: Option<Text> }
    Claim { id: ClaimId, uid: ClaimUid, version: ResourceVersion, terminating: bool, lost: bool, owner: Option<PodUid>,
        class: Option<StorageClassName>, volume: Option<VolumeName>, bind_completed: bool, selected_node:
        Option<NodeName>, shape: Shape, selector: Selector, fault: Option<Text> }
    CsiDriver { name: DriverName, reports_capacity: bool, fault: Option<Text> }
    CsiNode { name: NodeName, limits: Vec<(DriverName, u32)>, fault: Option<Text> }
    PodVolumes { claims: Vec<ClaimUse>, disks: Vec<Disk>, devices: Vec<Device> }
    Shape { size: i64, access_modes: Vec<Text>, is_block: bool, attributes_class: Text }
    StorageCapacity { namespace: NamespaceName, name: Text, class: StorageClassName, nodes: Option<Selector>, largest:
        Option<i64>, fault: Option<Text> }
    StorageClass { name: StorageClassName, provisioner: Option<DriverName>, migrated_provisioner: Option<Text>,
        waits_for_consumer: bool, nodes: Option<Vec<Selector>>, fault: Option<Text> }
    Volume { name: VolumeName, uid: VolumeUid, version: ResourceVersion, labels: Labels, terminating: bool, available:
        bool, class: Option<StorageClassName>, claim: Option<ClaimRef>, shape: Shape, nodes: Option<Vec<Selector>>,
        device: Option<Device>, migrated_source: Option<Text>, fault: Option<Text> }
    Application { id: ApplicationId, queue: Text, user: User, tags: Labels, created: UnixSeconds, forced: bool,
        placeholders: Option<Placeholders> }
    Allocation { key: AllocationKey, application: Option<ApplicationId>, node: Option<NodeName>, resources: Resources,
        priority: i32, class: Option<FitClass>, tolerates_drain: bool, required_node: Option<NodeName>, is_originator:
        bool, allows_preemption: bool, may_preempt: bool, gang: Option<GangTie>, task_group: Text, is_placeholder: bool,
        created: UnixSeconds, namespace: NamespaceName, pod_name: PodName, labels: Labels, is_static: bool }
    Explanation { pod: PodRef, reason: Text, message: Text, node: Option<NodeName>, application: Option<ApplicationId>,
        queue: Option<QueuePath> }
    Limits { work_per_step: usize, binds_in_flight: usize }
}

closed_enums! {
    TaintEffect { NoSchedule, NoExecute }
    Operator { In(Vec<Text>), NotIn(Vec<Text>), Exists, DoesNotExist, Gt(i64), Lt(i64) }
    model::Request { Exact(Resources), Unreadable { cause: Text } }
    Stream { Node, Application, Allocation, Companion }
    Holder { Queue, User(Text), Group(Text) }
    Supposition { Placed { key: AllocationKey, node: NodeName }, Removed { key: AllocationKey } }
    Disruption { Underway, Allowed, OverBudget }
    VolumeWrite { SetAside { volume: VolumeName, uid: VolumeUid, version: ResourceVersion, claim: ClaimId, claim_uid:
        ClaimUid, was_free: bool }, SelectNode { claim: ClaimId, uid: ClaimUid, version: ResourceVersion, node: NodeName
        } }
    BindOutcome { Assigned, Refused(Text), Unknown(Text) }
    ReadOutcome { Assigned, Unassigned, Gone, Failed(Text) }
    WriteOutcome { Written, Failed(Text) }
}

open_enums! {
    Milestone { New, Rejected, State(ApplicationState) }
    Invariant { TerminatedOrphanIsNeverAdopted, CountedOnce, ParentsFirst, NoStaleNode, NoBindFromAPartialPicture,
        EveryBindFits, AssumptionsAreExact, UnknownIsNotFailed, WritesNameAUid, TotalsAddUp, NoVolumeIsPromisedTwice,
        FiltersAgree, OnlyVictimsAreEvicted, VictimsKeepTheirRoom, GangsStartWhole, SlotsAreHeldOnce, LimitsHold,
        GuaranteesHold, PreemptorsFit, Convergence, Progress, RestartEquivalence, Bounded,
        NoPlaceholderOutlivesItsApplication, Determinism, PreemptionEnds, SharesConverge }
    QuantityError { Malformed, Negative, TooLarge, ExtremeExponent }
    Obstacle { Unsupported { feature: Text }, Invalid { cause: Text } }
    Policy { PriorityClass { name: PriorityClassName, allows_preemption: bool }, Budget(Arc<Budget>) }
    PolicyId { PriorityClass(PriorityClassName), Budget(NamespaceName, BudgetName) }
    StorageId { Claim(ClaimId), Volume(VolumeName), Class(StorageClassName), CsiNode(NodeName), Driver(DriverName),
        Capacity(NamespaceName, Text), Attachment(Text) }
    StorageObject { Claim(Arc<Claim>), Volume(Arc<Volume>), Class(Arc<StorageClass>), CsiNode(Arc<CsiNode>),
        Driver(Arc<CsiDriver>), Capacity(Arc<StorageCapacity>), Attachment(Arc<Attachment>) }
    Statement { Nothing, Gang { size: u32, timeout: Duration }, Ended { run: Text }, Invalid { cause: Text } }
    WorkloadId { PodGroup(NamespaceName, Text), SparkApplication(NamespaceName, Text) }
    si::Request { CreateNode { node: NodeName, capacity: Resources }, ResizeNode { node: NodeName, capacity: Resources
        }, DrainNode(NodeName), OpenNode(NodeName), RemoveNode(NodeName), AddApplication(Arc<Application>),
        RemoveApplication(ApplicationId), Allocate(Arc<Allocation>), Release(Release), Reconsider(Scope) }
    Reply { NodeAccepted(NodeName), NodeRejected { node: NodeName, reason: Text }, ApplicationAccepted(ApplicationId),
        ApplicationRejected { application: ApplicationId, reason: Text }, ApplicationUpdated { application:
        ApplicationId, state: ApplicationState }, Placed { key: AllocationKey, application: ApplicationId, node:
        NodeName }, Released(Release), AllocationRejected { key: AllocationKey, reason: Text }, Stuck { key:
        AllocationKey, cause: Shortage }, Spared { key: AllocationKey, message: Text } }
    ApplicationState { Accepted, Running, Completing, Completed, Failing, Failed, Resuming, Expired }
    Termination { StoppedByShim, Timeout, Preempted, PlaceholderReplaced }
    Scope { Node(NodeName), Class(FitClass) }
    Shortage { Nodes, Quota { queue: QueuePath, holder: Holder, resource: ResourceName, max: i64, lacking: i64 }, Gang {
        queue: QueuePath, holder: Holder, resource: ResourceName, max: i64, size: i64 }, Applications { queue:
        QueuePath, holder: Holder, max: u64 }, Victims { node: NodeName } }
    Announcement { Scheduled, BindingVolumes, FailedScheduling, InvalidPod, Preempted, TimedOut, Spared,
        CreatingPlaceholders, PlaceholderCreateFailed, GangReservationComplete, PlaceholderTimeOut, GangSchedulingFailed
        }
    Effect { Bind { attempt: Attempt, pod: PodRef, node: NodeName }, ReadPod { attempt: Attempt, pod: PodRef },
        WriteVolume { attempt: Attempt, write: Arc<VolumeWrite> }, MarkDisrupted { attempt: Attempt, pod: PodRef,
        message: Text }, DeletePod { attempt: Attempt, pod: PodRef }, FailPod { attempt: Attempt, pod: PodRef, message:
        Text }, CreatePlaceholder { attempt: Attempt, placeholder: Arc<Placeholder> }, MarkUnscheduled { pod: PodRef,
        reason: WaitReason, message: Text }, Announce { pod: PodRef, reason: Announcement, message: Text }, Warn(Text),
        Engine(si::Request) }
    WaitReason { Unschedulable, QuotaExceeded, ApplicationRejected, Unsupported, InvalidPod, SchedulerError,
        WaitingForVolumes, BindingVolumes, Preempting, WaitingForGang }
    Event { Tick(Instant), Lead, Follow, Configured(Config), ListStarted(Kind), ListFinished(Kind), SourceFailed { kind:
        Kind, cause: Text, next_try_in: Duration }, SourceAbsent(Kind), PodSeen(Arc<Pod>), PodGone(PodUid),
        NodeSeen(Arc<Node>), NodeGone { name: NodeName, uid: NodeUid }, NamespaceSeen(Arc<Namespace>),
        NamespaceGone(NamespaceName), StorageSeen(StorageObject), StorageGone(StorageId), PolicySeen(Policy),
        PolicyGone(PolicyId), WorkloadSeen(WorkloadId, Statement), WorkloadGone(WorkloadId), BindAnswered { attempt:
        Attempt, outcome: BindOutcome }, ReadAnswered { attempt: Attempt, outcome: ReadOutcome }, WriteAnswered {
        attempt: Attempt, outcome: WriteOutcome }, EvictionAnswered { attempt: Attempt, outcome: WriteOutcome },
        CreationAnswered { attempt: Attempt, outcome: WriteOutcome }, EngineConnected, EngineLost, EngineReplied(Reply)
        }
    Kind { Pods, Nodes, Namespaces, Claims, Volumes, StorageClasses, CsiNodes, CsiDrivers, StorageCapacities,
        VolumeAttachments, PriorityClasses, Budgets, PodGroups, SparkApplications }
    Readiness { Ready, Following, Listing(Kind), NoEngine, Recovering }
    SourceState { Listing, Ready, Absent, Failed { cause: Text, next_try: Instant } }
    Standing { Gated, Waiting, Asked, Allocated(NodeName), Binding(NodeName), Bound(NodeName), Orphan(NodeName), Ended }
}

constants! {
    MAX_LINE_BYTES: usize;
    UNKNOWN_APPLICATION: &str;
    Kind::REQUIRED: &[Kind];
    Kind::STORAGE: &[Kind];
    Kind::POLICIES: &[Kind];
    Kind::WORKLOADS: &[Kind];
    Kind::SOURCES: &[Kind];
}

functions! {
    Config::parse(&str) -> Result<Config, ConfigError>;
    Config::warnings(&Config) -> &[Finding];
    Config::text(&Config) -> &str;
    Config::document(&Config, fn(&str) -> &str) -> Value;
    ConfigError::faults(&ConfigError) -> &[Finding];
    Finding::line(&Finding) -> u64;
    Finding::cause(&Finding) -> &str;
    Story::state(&Story) -> Milestone;
    Story::finished(&Story) -> Option<Instant>;
    Engine::census(&Engine, Instant) -> Census;
    Engine::counts(&Engine) -> Counts;
    Engine::event_ids(&Engine) -> Range<u64>;
    Engine::started(&Engine) -> Instant;
    Engine::shortage(&Engine, &AllocationKey) -> Option<Shortage>;
    Engine::application(&Engine, &ApplicationId) -> Option<ApplicationDetail>;
    Engine::health(&Engine) -> Vec<HealthCheck>;
    Engine::settings(&Engine) -> PartitionSettings;
    Engine::queue_settings(&Engine, &QueuePath) -> Option<QueueSettings>;
    Engine::usage(&Engine) -> BTreeMap<Holder, UsageReport>;
    Engine::node(&Engine, &NodeName) -> Option<NodeReport>;
    Engine::reservations(&Engine) -> BTreeMap<AllocationKey, NodeName>;
    Engine::queues(&Engine) -> QueueReport;
    Engine::new(Config) -> Engine;
    Engine::configure(&mut Engine, Config) -> ();
    Engine::config(&Engine) -> &Config;
    Engine::set_time(&mut Engine, Instant) -> ();
    Engine::handle(&mut Engine, si::Request, &mut Vec<Reply>) -> ();
    Engine::advance(&mut Engine, &mut AnyFit, &mut Vec<Reply>) -> ();
    Engine::wake_at(&Engine) -> Option<Instant>;
    Engine::is_vacant(&Engine) -> bool;
    Scene::new(Vec<&Node>, Vec<&Namespace>, Vec<(&Pod, &NodeName)>) -> Scene;
    Scene::with_storage(Scene, Vec<&StorageObject>) -> Scene;
    Scene::has_usable_claims(&Scene, &Pod) -> bool;
    Scene::objection(&Scene, &Pod, &Node) -> Option<&'static str>;
    Checker::new() -> Checker;
    Checker::check(&mut Checker, &Event, &State, &Effects) -> Result<(), Violation>;
    Checker::catch_up(&mut Checker, &State) -> Result<(), Violation>;
    PlaceholderSettings::manifest(&PlaceholderSettings, &Placeholder) -> String;
    manifest::parse_quantity(&str, &str) -> Result<i64, QuantityError>;
    Decoder::namespace(&mut Decoder, &str) -> Result<Namespace, Unidentified>;
    Decoder::node(&mut Decoder, &str) -> Result<Node, Unidentified>;
    Decoder::pod(&mut Decoder, &str) -> Result<Pod, Unidentified>;
    Decoder::priority_class(&mut Decoder, &str) -> Result<Policy, Unidentified>;
    Decoder::budget(&mut Decoder, &str) -> Result<Policy, Unidentified>;
    Decoder::claim(&mut Decoder, &str) -> Result<StorageObject, Unidentified>;
    Decoder::volume(&mut Decoder, &str) -> Result<StorageObject, Unidentified>;
    Decoder::storage_class(&mut Decoder, &str) -> Result<StorageObject, Unidentified>;
    Decoder::csi_node(&mut Decoder, &str) -> Result<StorageObject, Unidentified>;
    Decoder::csi_driver(&mut Decoder, &str) -> Result<StorageObject, Unidentified>;
    Decoder::storage_capacity(&mut Decoder, &str) -> Result<StorageObject, Unidentified>;
    Decoder::attachment(&mut Decoder, &str) -> Result<StorageObject, Unidentified>;
    Decoder::pod_group(&mut Decoder, &str) -> Result<(WorkloadId, Statement), Unidentified>;
    Decoder::spark_application(&mut Decoder, &str) -> Result<(WorkloadId, Statement), Unidentified>;
    Decoder::with_unique_application_ids(Decoder, bool) -> Decoder;
    Decoder::ignoring_gangs(Decoder, bool) -> Decoder;
    ApplicationId::as_str(&ApplicationId) -> &str;
    BudgetName::as_str(&BudgetName) -> &str;
    ClaimName::as_str(&ClaimName) -> &str;
    ClaimUid::as_str(&ClaimUid) -> &str;
    DriverName::as_str(&DriverName) -> &str;
    NamespaceName::as_str(&NamespaceName) -> &str;
    NodeName::as_str(&NodeName) -> &str;
    NodeUid::as_str(&NodeUid) -> &str;
    PodName::as_str(&PodName) -> &str;
    PodUid::as_str(&PodUid) -> &str;
    PriorityClassName::as_str(&PriorityClassName) -> &str;
    QueuePath::parse(&str) -> Option<QueuePath>;
    QueuePath::as_str(&QueuePath) -> &str;
    ResourceName::as_str(&ResourceName) -> &str;
    ResourceVersion::as_str(&ResourceVersion) -> &str;
    StorageClassName::as_str(&StorageClassName) -> &str;
    VolumeName::as_str(&VolumeName) -> &str;
    VolumeUid::as_str(&VolumeUid) -> &str;
    Labels::get(&Labels, &str) -> Option<&Text>;
    Labels::is_empty(&Labels) -> bool;
    Pod::is_placeholder(&Pod) -> bool;
    Pod::reference(&Pod) -> PodRef;
    Submission::is_in_task_group(&Submission) -> bool;
    Policy::id(&Policy) -> PolicyId;
    Resources::get(&Resources, &ResourceName) -> Amount;
    Resources::is_zero(&Resources) -> bool;
    StorageObject::id(&StorageObject) -> StorageId;
    StorageObject::fault(&StorageObject) -> Option<&Text>;
    Volume::suits(&Volume, &Claim) -> bool;
    Volume::could_hold(&Volume, &Claim) -> bool;
    Text::as_str(&Text) -> &str;
    Text::is_empty(&Text) -> bool;
    recording::end_line(&str) -> String;
    recording::header() -> String;
    recording::header_with_remote_engine() -> String;
    recording::step_line(&Event, &[Effect]) -> String;
    Replay::new() -> Replay;
    Replay::line(Replay, &[u8]) -> Result<Replay, ReplayError>;
    Replay::finish(Replay) -> Result<Summary, ReplayError>;
    si::Request::stream(&si::Request) -> Stream;
    Reply::stream(&Reply) -> Stream;
    Allocation::new(AllocationKey, Resources) -> Allocation;
    Release::stopped(AllocationKey, Option<ApplicationId>) -> Release;
    Announcement::as_str(Announcement) -> &'static str;
    Announcement::reason(Announcement) -> &'static str;
    Announcement::is_warning(Announcement) -> bool;
    WaitReason::as_str(WaitReason) -> &'static str;
    Kind::of_workload(&WorkloadId) -> Kind;
    Kind::of(&StorageId) -> Kind;
    Limits::new(usize, usize) -> Limits;
    State::health(&State) -> Vec<HealthCheck>;
    State::new() -> State;
    State::with_remote_engine() -> State;
    State::with_limits(State, Limits) -> State;
    State::wake_at(&State) -> Option<Instant>;
    State::readiness(&State) -> Readiness;
    State::engine(&State) -> Option<&Engine>;
    State::is_inert(&State, FitClass) -> bool;
    State::has_told_all(&State) -> bool;
    State::pod(&State, &PodUid) -> Option<&Arc<Pod>>;
    State::node(&State, &NodeName) -> Option<&Arc<Node>>;
    State::explain(&State, &NamespaceName, &PodName) -> Option<Explanation>;
    State::charges(&State) -> BTreeMap<NodeName, Resources>;
    State::is_vacant(&State) -> bool;
    step(State, Event) -> (State, Effects);
}

functions! {
    Engine::censuses(&Engine, Instant) -> yields Census;
    Engine::queue_counts(&Engine) -> yields (&QueuePath, &Counts);
    Engine::events(&Engine, u64) -> yields EventRecord;
    Engine::application_ids(&Engine) -> yields &ApplicationId;
    Engine::stories(&Engine) -> yields &Story;
    Engine::nodes(&Engine) -> yields NodeReport;
    Engine::applications(&Engine) -> yields ApplicationReport;
    Labels::iter(&Labels) -> yields (&Text, &Text);
    Resources::iter(&Resources) -> yields (&ResourceName, Amount);
    State::sources(&State) -> yields (Kind, SourceState);
    State::standings(&State) -> yields (&Arc<Pod>, Standing);
}

traits! {
    Config, Namespace, Node, Pod, Budget, Attachment, Claim, CsiDriver, CsiNode, Shape, StorageCapacity, StorageClass,
        Volume, Application: Clone, Debug, Default, DeserializeOwned, Eq, PartialEq, Send, Serialize, Sync;
    ConfigError, Unidentified, ReplayError: Clone, Debug, Display, Eq, PartialEq, Send, Sync, std::error::Error;
    Finding: Clone, Debug, Display, Eq, Ord, PartialEq, PartialOrd, Send, Sync;
    Census, Invariant: Clone, Copy, Debug, Eq, PartialEq, Send, Sync;
    Counts, Limits: Clone, Copy, Debug, Default, Eq, PartialEq, Send, Sync;
    EventRecord: Clone, Debug, Default, PartialEq, Send, Serialize, Sync;
    Milestone, Readiness: Clone, Copy, Debug, Display, Eq, PartialEq, Send, Sync;
    Story, ApplicationDetail, ApplicationReport, AskReport, FilterReport, HealthCheck, NodeReport, PartitionSettings,
        Resident: Clone, Debug, PartialEq, Send, Sync;
    QueueReport, QueueSettings, QueueUsage, RuleReport, UsageReport: Clone, Debug, Default, PartialEq, Send, Sync;
    Engine: Clone, Send, Sync;
    Scene: Send, Sync;
    Violation: Clone, Debug, Display, PartialEq, Send, Sync, std::error::Error;
    Checker, Replay: Default, Send, Sync;
    PlaceholderSettings: Clone, Debug, Default, Eq, PartialEq, Send, Sync;
    QuantityError: Clone, Copy, Debug, Display, Eq, PartialEq, Send, Sync, std::error::Error;
    Decoder: Debug, Default, Send, Sync;
    Constraints, NodeConstraints, NodeTerm, Toleration, TaskGroup, TaskGroups, Selector, model::Request, Submission,
        User, PodVolumes: Clone, Debug, Default, DeserializeOwned, Eq, Ord, PartialEq, PartialOrd, Send, Serialize,
        Sync;
    HostPort, PodMatcher, PodTerm, Spread, Taint, Operator, Requirement, Obstacle, PolicyId, ClaimRef, ClaimUse, Device,
        Disk, Scope, Holder, Attempt: Clone, Debug, DeserializeOwned, Eq, Ord, PartialEq, PartialOrd, Send, Serialize,
        Sync;
    TaintEffect, FitClass, Disruption, Kind: Clone, Copy, Debug, DeserializeOwned, Eq, Ord, PartialEq, PartialOrd, Send,
        Serialize, Sync;
    Placeholder, Effect, VolumeWrite: Clone, Debug, Eq, PartialEq, Send, Serialize, Sync;
    ApplicationId, BudgetName, ClaimName, ClaimUid, DriverName, NamespaceName, NodeName, NodeUid, PodName, PodUid,
        PriorityClassName, QueuePath, ResourceName, ResourceVersion, StorageClassName, VolumeName, VolumeUid: Clone,
        Debug, Default, DeserializeOwned, Display, Eq, From<&'static str>, From<String>, From<Text>, Ord, PartialEq,
        PartialOrd, Send, Serialize, Sync;
    Labels: Send, Sync, Clone, Default, PartialEq, Eq, PartialOrd, Ord, FromIterator<(Text, Text)>, Debug, Serialize,
        DeserializeOwned;
    PodRef, StorageId, WorkloadId, AllocationKey: Clone, Debug, DeserializeOwned, Display, Eq, Ord, PartialEq,
        PartialOrd, Send, Serialize, Sync;
    Policy, StorageObject, Statement, si::Request, Reply, Placeholders, GangTie, Allocation, Release, Supposition,
        BindOutcome, ReadOutcome, WriteOutcome, Explanation: Clone, Debug, DeserializeOwned, Eq, PartialEq, Send,
        Serialize, Sync;
    Resources: Send, Sync, Clone, Default, PartialEq, Eq, PartialOrd, Ord, AddAssign<&'static Resources>,
        SubAssign<&'static Resources>, FromIterator<(&'static str, i64)>, Debug, Serialize, DeserializeOwned;
    ClaimId: Clone, Debug, Default, DeserializeOwned, Display, Eq, Ord, PartialEq, PartialOrd, Send, Serialize, Sync;
    Text: Clone, Debug, Default, DeserializeOwned, Display, Eq, From<&'static str>, From<String>, Ord, PartialEq,
        PartialOrd, Send, Serialize, Sync;
    Instant: Add<Duration>, Clone, Copy, Debug, Default, DeserializeOwned, Eq, Ord, PartialEq, PartialOrd, Send,
        Serialize, Sync;
    UnixSeconds: Clone, Copy, Debug, Default, DeserializeOwned, Eq, Ord, PartialEq, PartialOrd, Send, Serialize, Sync;
    Summary: Clone, Debug, Display, Eq, PartialEq, Send, Sync;
    Stream: Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Send, Sync;
    ApplicationState, Termination: Clone, Copy, Debug, DeserializeOwned, Eq, PartialEq, Send, Serialize, Sync;
    Shortage: Clone, Debug, DeserializeOwned, Display, Eq, PartialEq, Send, Serialize, Sync;
    Announcement: Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Send, Serialize, Sync;
    WaitReason: Clone, Copy, Debug, Eq, PartialEq, Send, Serialize, Sync;
    Event: Clone, Debug, DeserializeOwned, PartialEq, Send, Serialize, Sync;
    SourceState, Standing: Clone, Debug, Eq, PartialEq, Send, Sync;
    State: Clone, Default, Send, Sync;
}
