//! The names of the invariants. docs/invariants.md says what each means.

/// Declares the enum together with the list of its variants.
macro_rules! catalogue {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Invariant {
            $($(#[$doc])* $name,)*
        }

        impl Invariant {
            pub(crate) const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

catalogue! {
    /// Nor is any other ended pod asked for, charged or bound.
    TerminatedOrphanIsNeverAdopted,
    CountedOnce,
    ParentsFirst,
    NoStaleNode,
    NoBindFromAPartialPicture,
    EveryBindFits,
    AssumptionsAreExact,
    UnknownIsNotFailed,
    WritesNameAUid,
    TotalsAddUp,
    NoVolumeIsPromisedTwice,
    FiltersAgree,
    OnlyVictimsAreEvicted,
    VictimsKeepTheirRoom,
    GangsStartWhole,
    SlotsAreHeldOnce,

    LimitsHold,
    GuaranteesHold,
    PreemptorsFit,

    Convergence,
    Progress,
    RestartEquivalence,
    Bounded,
    NoPlaceholderOutlivesItsApplication,
    Determinism,
    PreemptionEnds,
    SharesConverge,

    NothingStartsAtShutdown,

    GuaranteeIsHonoured,
    NobodyStarves,
    NothingIdlesInVain,
    GangThatFitsIsPlaced,
    MembersKeepTheirRoom,
    VictimsDoLeastHarm,
    LivePodsCount,
    CauseIsTrue,
    OrderIsKept,
    ThrottledPodKeepsItsRoom,
    ThrottledPodIsBound,
    DrainingQueueKeepsItsApplications,
    DrainedQueueGoes,
    StoppedQueueStartsNothing,
    GangStaysInItsDomain,
    GangGetsADomain,
    GpusArePacked,

    ApplicationStatesAreTrue,
    PreferredNodeIsChosen,
    PreferenceDelaysNothing,
    MinResourcesAreFree,
    PodGroupStatusIsTrue,
    NoNeedlessPlaceholder,
    GangStartsWithoutPlaceholders,
    VictimsAreLawful,
    PriorityWinsInItsQueue,
    BrokenGangIsEvicted,
    BackfillDelaysNobody,
    BackfillUsesIdleRoom,
    PastUsageOrdersQueues,
    PastUsageIsForgotten,

    NoDeviceIsPromisedTwice,
    BoundClaimsAreReady,
    NoDeviceLeaks,
    AllocatorAgrees,
    ClaimThatFitsIsAllocated,

    ShadowAcceptsOwnBinds,
    ShadowFindsDifferences,
    SegmentReplaysAlone,
    SegmentShowsTheCluster,
}
