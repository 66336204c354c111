//! Tables of [`next`]: every phase with every input, and every phase with each way in which the facts can differ.

use expect_test::expect;

use super::Pods;
use super::cases::{Case, case, gate, inputs, join_gang, name, phases};
use super::next::{Action, Input, next};
use super::phase::{BlockReason, Phase};
use crate::lifecycle::work::PodKey;
use crate::model::{Instant, Pod, Request};

impl Pods {
    /// Makes a mistake of our own: the indexes keep the pod.
    pub fn lose_from_table(&mut self, key: PodKey) {
        self.table.remove(&key);
    }
}

fn outcome(phase: &Phase, input: Input, case: &Case) -> Option<String> {
    let (new, actions) = next(&case.pod, phase, input, case)?;
    let actions = actions.iter().map(|action| match action {
        Action::TakeTicket => ", takes a ticket".into(),
        Action::BackOff(why) => format!(": {why}"),
        Action::Bind(_) => ", binds".into(),
        Action::ReadPod => ", reads".into(),
        Action::WriteVolume(_) => ", writes".into(),
        Action::AssumeDevices(_) => ", assumes devices".into(),
        Action::AskForDevices(_) => ", asks for other devices".into(),
        Action::AskForSharedClaims => ", asks for shared claims".into(),
    });
    Some(name(&new) + &String::from_iter(actions))
}

/// Reconciling leaves each phase as it is. Any other input that is not listed means nothing in the phase.
#[test]
fn every_phase_with_every_input() {
    let mut table = String::new();
    for (phase, case) in phases() {
        assert_eq!(outcome(&phase, Input::Reconcile, &case), Some(name(&phase)));
        table += &format!("{}\n", name(&phase));
        for (input_name, input) in inputs().into_iter().skip(1) {
            table.extend(
                outcome(&phase, input, &case).map(|it| format!("  {input_name} -> {it}\n")),
            );
        }
    }
    expect![[r#"
        Gated
        Waiting/Application
        Waiting/BackOff
        Asked
          placed -> Assumed, takes a ticket
          placed where it does not fit -> Waiting/BackOff: node other was chosen, but does not fit: node(s) no longer exist
          pending -> Asked/with reason
          dropped -> Waiting/BackOff: dropped
        WaitingOnPermit
          dropped -> Waiting/BackOff: dropped
          gave way -> Asked
          unfit -> Waiting/BackOff: node n was chosen, but does not fit: node(s) had untolerated taint(s)
        PreBind/InLine
          dropped -> Waiting/BackOff: dropped
          volume turn -> PreBind/Sent, writes
          volume turn, filters object -> Waiting/BackOff: node n was chosen, but does not fit: node(s) had untolerated taint(s)
        PreBind/Sent
          dropped -> Waiting/BackOff: dropped
          volume written -> PreBind/written
          volume failed -> Waiting/BackOff: the volume write failed: 409
        PreBind/written
          dropped -> Waiting/BackOff: dropped
        Allocating
          dropped -> Waiting/BackOff: dropped
          claim refused -> Waiting/BackOff: 403
        Assumed
          dropped -> Waiting/BackOff: dropped
          bind turn -> Binding/Sent, binds
          bind turn, filters object -> Waiting/BackOff: node n was chosen, but does not fit: node(s) had untolerated taint(s)
        BindBackOff
          dropped -> Waiting/BackOff: dropped
        Binding/Sent
          dropped -> Binding/Sent
          bind assigned -> Binding/Assigned
          bind refused -> Waiting/BackOff: the bind was refused: no
          bind unknown -> Binding/Pausing
        Binding/Sent again
          dropped -> Binding/Sent again
          bind assigned -> Binding/Assigned
          bind refused -> Binding/Pausing
          bind unknown -> Binding/Pausing
        Binding/Assigned
          dropped -> Binding/Assigned
        Binding/Pausing
          dropped -> Binding/Pausing
        Binding/InLine
          dropped -> Binding/InLine
          bind turn -> Binding/Sent again, binds
          bind turn, filters object -> Binding/Pausing
        Binding/Reading
          dropped -> Binding/Reading
          read assigned -> Binding/Assigned
          read unassigned -> Waiting/BackOff: the bind failed: timed out
          read gone -> Waiting/BackOff: the bind failed: timed out
          read failed -> Binding/Pausing
        Bound
          dropped -> Bound
        Orphan
          dropped -> Orphan
        Nominated
        Ended
    "#]].assert_eq(&table);
}

/// Only what differs from the first table is listed. For inputs other than `reconcile`, only where they matter.
#[test]
fn every_phase_with_each_change_of_the_facts() {
    type Edit = fn(&mut Case);
    let edits: [(&str, &str, Edit); 20] = [
        ("gated", "reconcile", gate),
        ("unreadable", "reconcile", |it| it.pod.request = Request::Unreadable { cause: "".into() }),
        ("namespace gone", "reconcile", |it| it.cluster.set_namespace(&"a".into(), None)),
        ("node gone", "reconcile", |it| it.cluster.set_node(&"n".into(), None)),
        ("being removed", "reconcile", |it| it.blocked_by = Some(BlockReason::Removal)),
        ("in recovery", "reconcile", |it| it.blocked_by = Some(BlockReason::Recovery)),
        ("storage not ready", "reconcile", |it| it.blocked_by = Some(BlockReason::Storage)),
        ("nothing blocks it", "reconcile", |it| (it.blocked_by, it.awaits_permit) = (None, false)),
        ("the engine holds something else", "reconcile", |it| it.is_sent = false),
        ("an hour later", "reconcile", |it| it.now = Instant(3_600_000)),
        ("node not accepted", "placed", |it| it.is_accepted = false),
        ("PodGroup is short", "placed", |it| it.awaits_permit = true),
        ("has a claim", "placed", |it| *it = case(true)),
        ("gang blocks it", "placed", |it| it.blocked_by = Some(BlockReason::Gang)),
        ("PodGroup blocks it", "placed", |it| it.blocked_by = Some(BlockReason::PodGroup)),
        ("is in a gang", "bind refused", join_gang),
        ("is in a gang", "read unassigned", join_gang),
        ("is a victim", "bind turn", |it| it.is_victim = true),
        ("being removed", "bind turn", |it| it.blocked_by = Some(BlockReason::Removal)),
        ("an hour later", "bind turn", |it| it.now = Instant(3_600_000)),
    ];
    let mut table = String::new();
    for (edit_name, input_name, edit) in edits {
        table += &format!("{edit_name}, {input_name}\n");
        let (_, input) = inputs().into_iter().find(|(name, _)| *name == input_name).unwrap();
        for (phase, mut case) in phases() {
            let before = outcome(&phase, input.clone(), &case);
            edit(&mut case);
            let after =
                outcome(&phase, input.clone(), &case).filter(|it| Some(it) != before.as_ref());
            table.extend(after.map(|it| format!("  {} -> {it}\n", name(&phase))));
        }
    }
    expect![[r#"
        gated, reconcile
          Waiting/Application -> Gated
          Waiting/BackOff -> Gated
          Asked -> Gated
          WaitingOnPermit -> Gated
          PreBind/InLine -> Gated
          PreBind/Sent -> Gated
          PreBind/written -> Gated
          Allocating -> Gated
          Assumed -> Gated
          BindBackOff -> Gated
        unreadable, reconcile
          Waiting/Application -> Waiting/Ineligible
          Waiting/BackOff -> Waiting/Ineligible
          Asked -> Waiting/Ineligible
          WaitingOnPermit -> Waiting/Ineligible
          PreBind/InLine -> Waiting/Ineligible
          PreBind/Sent -> Waiting/Ineligible
          PreBind/written -> Waiting/Ineligible
          Allocating -> Waiting/Ineligible
          Assumed -> Waiting/Ineligible
          BindBackOff -> Waiting/Ineligible
        namespace gone, reconcile
          Waiting/Application -> Waiting/Namespace
          Waiting/BackOff -> Waiting/Namespace
          Asked -> Waiting/Namespace
          WaitingOnPermit -> Waiting/Namespace
          PreBind/InLine -> Waiting/Namespace
          PreBind/Sent -> Waiting/Namespace
          PreBind/written -> Waiting/Namespace
          Allocating -> Waiting/Namespace
          Assumed -> Waiting/Namespace
          BindBackOff -> Waiting/Namespace
        node gone, reconcile
          Allocating -> Waiting/BackOff: node n has gone
          Bound -> Orphan
        being removed, reconcile
          Waiting/Application -> Waiting/Removal
          Waiting/BackOff -> Waiting/Removal
          Asked -> Waiting/Removal
          WaitingOnPermit -> Waiting/Removal
          PreBind/InLine -> Waiting/Removal
          PreBind/Sent -> Waiting/Removal
          PreBind/written -> Waiting/Removal
          Allocating -> Waiting/Removal
          Assumed -> Waiting/Removal
          BindBackOff -> Waiting/Removal
        in recovery, reconcile
          Waiting/Application -> Waiting/Recovery
          Asked -> Waiting/Recovery
          WaitingOnPermit -> Waiting/Recovery
          PreBind/InLine -> Waiting/Recovery
          PreBind/Sent -> Waiting/Recovery
          PreBind/written -> Waiting/Recovery
          Allocating -> Waiting/Recovery
          Assumed -> Waiting/Recovery
          BindBackOff -> Waiting/Recovery
        storage not ready, reconcile
          Waiting/Application -> Waiting/Storage
          Asked -> Waiting/Storage
          WaitingOnPermit -> Waiting/Storage
          Allocating -> Waiting/Storage
          Assumed -> Waiting/Storage
          BindBackOff -> Waiting/Storage
        nothing blocks it, reconcile
          Waiting/Application -> Asked
          WaitingOnPermit -> Assumed, takes a ticket
        the engine holds something else, reconcile
          WaitingOnPermit -> Asked
          PreBind/InLine -> Asked
          PreBind/Sent -> Asked
          PreBind/written -> Asked
          Allocating -> Asked
          Assumed -> Asked
          BindBackOff -> Asked
        an hour later, reconcile
          Waiting/BackOff -> Asked
          PreBind/InLine -> Waiting/BackOff: gave up after 10 minutes of waiting for claims to be bound on node n: c
          PreBind/Sent -> Waiting/BackOff: gave up after 10 minutes of waiting for claims to be bound on node n: c
          PreBind/written -> Waiting/BackOff: gave up after 10 minutes of waiting for claims to be bound on node n: c
          Allocating -> Waiting/BackOff: its resourceclaims were not written in 10 minutes
          BindBackOff -> Assumed, takes a ticket
          Binding/Pausing -> Binding/InLine, takes a ticket
        node not accepted, placed
          Asked -> Waiting/BackOff: node n was chosen, but does not fit: the node has been replaced
        PodGroup is short, placed
          Asked -> WaitingOnPermit
        has a claim, placed
          Asked -> PreBind/InLine
        gang blocks it, placed
          Asked -> Waiting/Gang, takes a ticket
        PodGroup blocks it, placed
          Asked -> Waiting/PodGroup, takes a ticket
        is in a gang, bind refused
          Binding/Sent -> BindBackOff: the bind was refused: no
        is in a gang, read unassigned
          Binding/Reading -> BindBackOff: the bind failed: timed out
        is a victim, bind turn
          Binding/InLine -> Binding/Pausing
        being removed, bind turn
          Binding/InLine -> Binding/Pausing
        an hour later, bind turn
          Binding/InLine -> Binding/Reading, reads
    "#]].assert_eq(&table);
}

#[test]
fn what_the_watch_shows_has_the_last_word_in_every_phase_and_after_every_input() {
    type Edit = fn(&mut Pod);
    let edits: [(Edit, &str); 5] = [
        (|pod| (pod.finished, pod.node) = (false, Some("n".into())), "Bound"),
        (|pod| (pod.finished, pod.node) = (false, Some("other".into())), "Orphan"),
        (|pod| (pod.terminating, pod.node) = (true, None), "Ended"),
        (|pod| (pod.finished, pod.node) = (true, Some("other".into())), "Ended"),
        // A terminated orphan is not adopted when its node appears.
        (|pod| (pod.finished, pod.node) = (true, Some("n".into())), "Ended"),
    ];
    for (edit, expected) in edits {
        for (phase, mut case) in phases() {
            edit(&mut case.pod);
            let mut all = inputs()
                .into_iter()
                .filter_map(|(_, it)| next(&case.pod, &phase, it, &case))
                .peekable();
            assert!(all.peek().is_some());
            all.for_each(|(new, _)| assert_eq!(name(&new), expected, "from {}", name(&phase)));
        }
    }
}
