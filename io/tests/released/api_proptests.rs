//! The released items of `alicorn-proptests`.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::ops::AddAssign;
use std::str::FromStr;

use alicorn_core::invariants;
use alicorn_proptests::{
    Campaign, Counterexample, Failure, History, Property, Situation, Stats, Summary, TraceError,
    digest, narrate, run, shrink, steady,
};

open_structs! {
    Campaign { first_seed: u64, cases: u64 }
    Counterexample { seed: Option<u64>, history: History, failure: Failure }
    Summary { campaign: Campaign, stats: Stats }
    Failure { property: Property, detail: String }
    Stats { steps: u64, binds: u64, digest: u64, situations: BTreeMap<Situation, u64> }
}

open_enums! {
    Property { Invariant(invariants::Invariant), EngineSurvives, NothingPanics, WorldIsSound }
    Situation { OrphanEndsBeforeItsNodeAppears, OrphanIsAdopted, ForeignPodGainsItsNodeInAnUpdate, RunningPodIsResized,
        PodIsReplacedInOneUpdate, PodIsReplacedBeforeItsBindIsSent, NodeIsReplacedInOneUpdate, NodeIsReplacedMidBind,
        NodeGoesMidBind, PodEndsMidBind, ListRevealsADeletion, BindMeetsNamesake, BindLosesToRival, BindLandsUnanswered,
        BindLandsLate, BindOutlivesItsProcess, BindWaitsForTheWindow, ReadSettlesABindAsUnassigned, StepYields,
        CrashMidBind, LeadIsLostMidBind, EngineIsLostMidBind, RestartWithRunningAndWaitingPods, QueuesChangeUnderLoad,
        PlacementNamesAnEndedPod, PlacementNamesAMissingNode, EngineStartsARelease, VictimHasNoBindYet, VictimIsMidBind,
        VictimIsTerminatingAlready, VictimsConditionFails, DeleteLandsLate, DeleteMeetsNamesake,
        EngineIsLostMidEviction, NodeGoesMidEviction, VictimIsStopped, VictimIsReplaced, VictimIsSpared, QueuePreempts,
        DaemonPreempts, QueueIsTrimmed, AskCrossesCompletion, AskFindsNoApplication, AllocationFindsNoNode,
        RemovalHitsASuccessor, ForeignKeyOutlivesItsNode, NodeIsOvercommitted, ApplicationIsInTheRecoveryQueue,
        PodWaitsForRoom, PodWaitsForFilters, PodWaitsForQuota, PodWaitsForQuotaBehindOthers,
        PodWaitsForAUserOrGroupLimit, PodWaitsForASlot, PodWaitsBehindAReservation, PodWaitsForItsApplication,
        PodWaitsForItsClaims, ClaimGetsAnExistingVolume, VolumeIsProvisioned, ProvisionerAsksForAnotherNode,
        VolumeWriteIsOutdated, VolumeWriteLandsUnanswered, WaitForClaimsTimesOut, PodGoesWhileItsClaimsAreBound,
        NodeGoesWhileClaimsAreBound, CrashWhileClaimsAreBound, BindIsRefusedAfterClaimsWereBound,
        PlaceholderIsCreatedTwice, CreationLandsLate, GangBecomesWhole, GangIsHalfSwapped, SwapIsNotConfirmed,
        SoftGangTimesOut, HardGangFails, GangWaitsForRoom, GangIsTooLargeForItsQueue, PodGroupGathers,
        PodWaitsForItsSource }
}

constants! {
    Situation::ALL: &[Situation];
}

functions! {
    steady::preemption_ends(u64) -> Result<Stats, Failure>;
    steady::shares_converge(u64) -> Result<(), Failure>;
    Campaign::from_env() -> Result<Campaign, String>;
    Campaign::run(&Campaign) -> Result<Summary, Box<Counterexample>>;
    Campaign::digest(&Campaign) -> u64;
    Counterexample::new(&History, Failure) -> Counterexample;
    History::from_bytes(&[u8]) -> History;
    History::from_seed(u64) -> History;
    shrink(&History) -> History;
    digest(&History) -> u64;
    narrate(&History) -> String;
    run(&History) -> Result<Stats, Failure>;
}

traits! {
    Campaign: Clone, Copy, Debug, Default, Eq, PartialEq, Send, Sync;
    Counterexample, Summary: Clone, Debug, Display, Send, Sync;
    Failure: Clone, Debug, Display, Eq, From<invariants::Violation>, PartialEq, Send, Sync, std::error::Error;
    Property: Clone, Copy, Debug, Display, Eq, From<invariants::Invariant>, PartialEq, Send, Sync;
    History: Clone, Debug, Default, Display, Eq, FromStr, PartialEq, Send, Sync;
    TraceError: Clone, Debug, Display, Eq, PartialEq, Send, Sync, std::error::Error;
    Situation: Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Send, Sync;
    Stats: AddAssign, Clone, Debug, Default, Eq, PartialEq, Send, Sync;
}
