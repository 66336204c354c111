//! What a run leaves behind: counts, a digest of the effects, and on request a readable log.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};
use std::ops::AddAssign;

use alicorn_core::Effects;

macro_rules! situations {
    ($($name:ident,)*) => {
        /// A rare situation that some histories must reach. Otherwise the properties are never tested in it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Situation {
            $($name,)*
        }

        impl Situation {
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

situations! {
    OrphanEndsBeforeItsNodeAppears,
    OrphanIsAdopted,
    ForeignPodGainsItsNodeInAnUpdate,
    RunningPodIsResized,
    PodIsReplacedInOneUpdate,
    PodIsReplacedBeforeItsBindIsSent,
    NodeIsReplacedInOneUpdate,
    NodeIsReplacedMidBind,
    NodeGoesMidBind,
    PodEndsMidBind,
    ListRevealsADeletion,
    BindMeetsNamesake,
    BindLosesToRival,
    BindLandsUnanswered,
    BindLandsLate,
    BindOutlivesItsProcess,
    BindWaitsForTheWindow,
    ReadSettlesABindAsUnassigned,
    StepYields,
    CrashMidBind,
    LeadIsLostMidBind,
    EngineIsLostMidBind,
    RestartWithRunningAndWaitingPods,
    QueuesChangeUnderLoad,
    PlacementNamesAnEndedPod,
    PlacementNamesAMissingNode,
    EngineStartsARelease,
    VictimHasNoBindYet,
    VictimIsMidBind,
    VictimIsTerminatingAlready,
    VictimsConditionFails,
    DeleteLandsLate,
    DeleteMeetsNamesake,
    EngineIsLostMidEviction,
    NodeGoesMidEviction,
    VictimIsStopped,
    VictimIsReplaced,
    VictimIsSpared,
    QueuePreempts,
    DaemonPreempts,
    QueueIsTrimmed,
    AskCrossesCompletion,
    AskFindsNoApplication,
    AllocationFindsNoNode,

    RemovalHitsASuccessor,
    ForeignKeyOutlivesItsNode,
    NodeIsOvercommitted,
    ApplicationIsInTheRecoveryQueue,
    PodWaitsForRoom,
    PodWaitsForFilters,
    PodWaitsForQuota,
    PodWaitsForQuotaBehindOthers,
    PodWaitsForAUserOrGroupLimit,
    PodWaitsForASlot,
    PodWaitsBehindAReservation,
    PodWaitsForItsApplication,
    PodWaitsForItsClaims,
    ClaimGetsAnExistingVolume,
    VolumeIsProvisioned,
    ProvisionerAsksForAnotherNode,
    VolumeWriteIsOutdated,
    VolumeWriteLandsUnanswered,
    WaitForClaimsTimesOut,
    PodGoesWhileItsClaimsAreBound,
    NodeGoesWhileClaimsAreBound,
    CrashWhileClaimsAreBound,
    BindIsRefusedAfterClaimsWereBound,
    PlaceholderIsCreatedTwice,
    CreationLandsLate,
    GangBecomesWhole,
    GangIsHalfSwapped,
    SwapIsNotConfirmed,
    SoftGangTimesOut,
    HardGangFails,
    GangWaitsForRoom,
    GangIsTooLargeForItsQueue,
    PodGroupGathers,
    PodWaitsForItsSource,
    FinishedPlaceholderHasTheName,
    PodIsPlacedDuringAShutdown,
    FirstPodIsRecovered,
    DeadlineIsRecovered,
    BuiltInEnginePreempts,
    PartlyPlacedGangIsAccepted,
    ApplicationIsFailing,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Calls of the scheduler's `step`.
    pub steps: u64,
    pub binds: u64,
    /// Of every effect, in order. Histories' digests add up.
    pub digest: u64,
    /// In how many histories each was reached.
    pub situations: BTreeMap<Situation, u64>,
}

impl AddAssign for Stats {
    fn add_assign(&mut self, other: Self) {
        self.steps += other.steps;
        self.binds += other.binds;
        self.digest = self.digest.wrapping_add(other.digest);
        for (situation, count) in other.situations {
            *self.situations.entry(situation).or_default() += count;
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Journal {
    pub stats: Stats,
    /// Kept only if it starts as `Some`.
    pub story: Option<Vec<String>>,
    scratch: Vec<u8>,
}

impl Journal {
    pub fn narrating() -> Self {
        Self { story: Some(Vec::new()), ..Self::default() }
    }

    pub fn note(&mut self, line: impl FnOnce() -> String) {
        if let Some(story) = &mut self.story {
            story.push(line());
        }
    }

    pub fn reach(&mut self, situation: Situation) {
        self.stats.situations.insert(situation, 1);
    }

    pub fn reach_if(&mut self, condition: bool, situation: Situation) {
        if condition {
            self.reach(situation);
        }
    }

    pub fn count_step(&mut self, effects: &Effects) {
        self.stats.steps += 1;
        self.scratch.clear();
        if !effects.is_empty()
            && serde_json::to_writer(&mut self.scratch, effects.as_slice()).is_ok()
        {
            let mut hasher = DefaultHasher::new();
            hasher.write_u64(self.stats.digest);
            hasher.write_u64(self.stats.steps);
            hasher.write(&self.scratch);
            self.stats.digest = hasher.finish();
        }
    }
}
