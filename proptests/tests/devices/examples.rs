//! Histories that are written out: the faults that other schedulers have had with devices, and what users rely on.

use alicorn_core::{Effect, Kind};
use serde_json::{Value, json};

use crate::api::{consumers, name};
use crate::history::Fate::*;
use crate::history::Move::{self, *};
use crate::history::{Device, History, Job, Request, Sharing, Spec};
use crate::manifests::{self, taken_by};
use crate::world::World;

const UNLIMITED: usize = 2;

/// Nodes with so many whole devices.
fn world(nodes: &[usize]) -> World {
    world_of(nodes.iter().map(|count| vec![Device::default(); *count]).collect())
}

fn world_of(nodes: Vec<Vec<Device>>) -> World {
    World::new(&History {
        pools: [nodes, vec![Vec::new()]].concat(),
        named: vec![Spec::of(1); 3],
        ..History::default()
    })
}

fn submit(queue: usize, own: Spec) -> Move {
    Submit(Job { queue, pods: 1, own: Some(own), shares: false })
}

impl World {
    fn after(&mut self, moves: impl IntoIterator<Item = Move>) -> &mut Self {
        if let Err(failure) = moves.into_iter().try_for_each(|it| self.apply(&it)) {
            panic!("{}\n{failure}", self.log.join("\n"));
        }
        self
    }

    /// Everything in flight lands, and no time passes.
    fn at_once(&mut self) -> &mut Self {
        self.after(vec![Round(Lands); 8])
    }

    fn running(&self) -> Vec<String> {
        let pods =
            self.api.all(Kind::Pods).into_iter().filter(|it| it["spec"]["nodeName"].is_string());
        pods.map(|it| name(&it).into()).collect()
    }

    fn claim(&self, name: &str) -> &Value {
        self.api.get(Kind::ResourceClaims, name).unwrap()
    }

    fn cause(&self, pod: &str) -> String {
        let found = self.state.explain(&"ns".into(), &pod.into()).unwrap();
        format!("{}: {}", found.reason, found.message)
    }

    /// A pod with a claim of these `devices`, which the oracle knows nothing of.
    fn submit_raw(&mut self, devices: Value) -> &mut Self {
        self.after([submit(UNLIMITED, Spec::of(1))]);
        self.api
            .templates
            .values_mut()
            .for_each(|claim| claim["spec"]["devices"] = devices.clone());
        self.at_once()
    }

    fn count_in_log(&self, words: &str) -> usize {
        self.log.iter().filter(|line| line.contains(words)).count()
    }
}

#[test]
fn a_burst_gets_no_device_twice_while_the_watch_of_claims_lags() {
    let mut world = world(&[2, 2]);
    world.after(vec![submit(UNLIMITED, Spec::of(1)); 3]).after(vec![Round(Lands); 2]);
    world.after(vec![submit(UNLIMITED, Spec::of(1)); 9]).after([Control]);
    world.api.watches.get_mut(&Kind::ResourceClaims).unwrap().rotate_left(3);
    world.after([Deliver(0, 99), Deliver(1, 9), Rest]);
    assert_eq!(world.running().len(), 4);
}

#[test]
fn one_device_too_many_is_refused_without_a_search() {
    let numa = |at: usize| Device { numa: (at / 8) as u8, ..Device::default() };
    let mut world = world_of(vec![(0..31).map(numa).collect()]);
    let requests =
        |counts: &[usize]| counts.iter().flat_map(|count| Spec::of(*count).requests).collect();
    let specs = [(&[32][..], None), (&[16, 16], None), (&[9], Some(true)), (&[5], Some(false))];
    for (job, (counts, same_numa)) in specs.into_iter().enumerate() {
        world.after([submit(UNLIMITED, Spec { requests: requests(counts), same_numa })]).at_once();
        let cause = world.cause(&format!("j0{job}-0"));
        assert!(
            cause.starts_with(
                "Unschedulable: 0/1 nodes are available: 1 cannot allocate all claims"
            ),
            "{cause}"
        );
    }
}

#[test]
fn a_search_that_gives_up_says_so_and_is_made_again_when_the_node_changes() {
    let mut world = world(&[0]);
    let devices = |size: u32| {
        let device = |at| json!({"name": format!("d{at}"), "consumesCounters": [{"counterSet": "s", "counters": {"c": {"value": 1}}}]});
        let counters = json!([{"name": "s", "counters": {"c": {"value": size}}}]);
        let pool = json!({"name": "p0", "generation": 99, "resourceSliceCount": 1});
        let devices = Value::from_iter((0..40).map(device));
        json!({"metadata": {"name": "large"}, "spec": {"driver": "d.io", "nodeName": "n0", "pool": pool, "sharedCounters": counters, "devices": devices}})
    };
    world.api.put(Kind::ResourceSlices, devices(19));
    world.after([submit(UNLIMITED, Spec::of(20))]).at_once();
    let cause = world.cause("j00-0");
    assert!(
        cause.starts_with("SchedulerError: ") && cause.contains("the search for them gave up"),
        "{cause}"
    );

    world.api.put(Kind::ResourceSlices, devices(20));
    assert_eq!(world.at_once().running(), ["j00-0"]);
}

#[test]
fn a_claim_that_is_only_missing_from_a_new_list_wakes_those_that_wait() {
    let mut world = world(&[1]);
    world.after([
        Rival(Spec::of(1), 0),
        submit(UNLIMITED, Spec::of(1)),
        Rest,
        RivalEnds,
        Relist(1),
    ]);
    assert_eq!(world.at_once().running(), ["j00-0"]);
}

#[test]
fn a_pod_with_an_allocated_claim_and_a_new_one_joins_the_first() {
    let mut world = world(&[2, 2]);
    let job = |own| Submit(Job { queue: UNLIMITED, pods: 1, own, shares: true });
    world.after([job(None), Rest, job(Some(Spec::of(1)))]).at_once();
    assert_eq!(world.running(), ["j00-0", "j01-0"]);
    assert_eq!(taken_by(world.claim("c2"))[0].pool, taken_by(world.claim("j01-0"))[0].pool);
}

#[test]
fn a_gang_shares_one_allocation_which_counts_once() {
    let mut world = world(&[1, 1]);
    world.after([Submit(Job { queue: 0, pods: 5, own: None, shares: true })]).at_once();
    assert_eq!((world.running().len(), consumers(world.claim("c0")).len()), (5, 5));
    assert_eq!((world.count_in_log("results:"), world.count_in_log("refused")), (1, 0));
    let allocated = world.state.engine().unwrap().queues().allocated;
    assert_eq!(allocated.get(&manifests::RESOURCE.into()), 1);
}

#[test]
fn all_devices_must_fit_in_their_counters() {
    let partitions =
        |size| vec![Device { sharing: Sharing::Partition(size), ..Device::default() }; 2];
    let mut world = world_of(vec![partitions(2), partitions(1)]);
    world.after([
        submit(UNLIMITED, Spec { requests: vec![vec![Request::default()]], same_numa: None }),
        Rest,
    ]);
    assert_eq!(Vec::from_iter(taken_by(world.claim("j00-0")).iter().map(|it| it.pool)), [1, 1]);
}

#[test]
fn each_configuration_reaches_its_own_requests_once() {
    let mut world = world(&[3]);
    world.api.put(Kind::DeviceClasses, manifests::class("other"));
    let of = |class: &str| json!({"deviceClassName": class});
    let config = |requests: &[&str], tag: u8| json!({"requests": requests, "opaque": {"driver": "d.io", "parameters": tag}});
    world.submit_raw(json!({
        "requests": [
            {"name": "a", "exactly": of("gpu")},
            {"name": "b", "firstAvailable": [{"name": "x", "deviceClassName": "gpu", "count": 9}, {"name": "y", "deviceClassName": "other"}]},
            {"name": "c", "exactly": of("gpu")},
        ],
        "config": [config(&[], 1), config(&["a", "c"], 2), config(&["b/x"], 3), config(&["b/y"], 4), config(&["b"], 5)],
    }));
    let entries = world.claim("j00-0")["status"]["allocation"]["devices"]["config"]
        .as_array()
        .unwrap()
        .iter();
    let entries = entries.map(|it| {
        format!("{} {} {}", it["source"], it["requests"], it["opaque"]["parameters"])
            .replace('"', "")
    });
    let expected = [
        "FromClass [a,c] {of:gpu}",
        "FromClass [b/y] {of:other}",
        "FromClaim null 1",
        "FromClaim [a,c] 2",
        "FromClaim [b/y] 4",
        "FromClaim [b] 5",
    ];
    assert_eq!(Vec::from_iter(entries), expected);
}

#[test]
fn a_gang_starts_once_the_devices_are_there_with_no_restart() {
    let mut world = world(&[2, 2]);
    world.after([
        Rival(Spec::of(1), 0),
        Submit(Job { queue: UNLIMITED, pods: 2, own: Some(Spec::of(2)), shares: false }),
        Rest,
    ]);
    assert_eq!((world.running().len(), world.allocations.len()), (0, 1));
    assert_eq!(world.after([RivalEnds, Rest]).running().len(), 2);
}

#[test]
fn a_preemptor_waits_for_its_victims_devices_and_takes_no_second_victim() {
    let mut world = world(&[4]);
    world
        .after(vec![submit(UNLIMITED, Spec::of(1)); 4])
        .after([Rest, submit(1, Spec::of(2))])
        .at_once();
    // The claim controller is slow.
    world.after([Wait(5)]).after(vec![Answer(0, Lands); 4]).after([Deliver(0, 9), Wait(20)]);
    assert!(world.cause("j04-0").contains("for the devices of pods that have gone to be freed"));
    assert!(world.in_flight.is_empty());
    assert_eq!(world.after([Rest]).running(), ["j00-0", "j01-0", "j04-0"]);
}

#[test]
fn a_large_claim_outlasts_a_stream_of_small_ones() {
    let mut world = world(&[4]);
    world
        .after(vec![submit(UNLIMITED, Spec::of(1)); 4])
        .after([Rest, submit(UNLIMITED, Spec::of(4))])
        .at_once();
    for _ in 0..4 {
        world.after([submit(UNLIMITED, Spec::of(1)), Delete(0)]).at_once().after([Wait(3)]);
    }
    assert_eq!(world.at_once().running(), ["j04-0"]);
}

#[test]
fn a_large_share_or_partition_outlasts_a_stream_of_small_ones() {
    let device = |sharing, model| Device { sharing, model, ..Device::default() };
    let of = |model, share| Spec {
        requests: vec![vec![Request {
            count: Some(1),
            model: Some(model),
            share,
            ..Request::default()
        }]],
        same_numa: None,
    };
    let shared = vec![device(Sharing::Shareable, 0); 2];
    let partitions =
        [1, 1, 1, 3].map(|it| device(Sharing::Partition(it), u8::from(it > 1))).to_vec();
    for (devices, filling, small, large) in
        [(shared, 8, of(0, Some(1)), of(0, Some(4))), (partitions, 3, of(0, None), of(1, None))]
    {
        let mut world = world_of(vec![devices]);
        world.after(vec![submit(UNLIMITED, small.clone()); filling]);
        world.after([Rest, submit(UNLIMITED, large)]).at_once();
        for _ in 0..filling {
            world.after([submit(UNLIMITED, small.clone()), Delete(0)]).at_once().after([Wait(3)]);
        }
        assert_eq!(world.at_once().running().first(), Some(&format!("j{filling:02}-0")));
    }
}

#[test]
fn a_second_pod_does_not_trust_an_allocation_that_a_rival_has_beaten() {
    let sharer = || Submit(Job { queue: UNLIMITED, pods: 1, own: None, shares: true });
    let mut world = world(&[2]);
    world.after([sharer(), Round(Lands), Rival(Spec::of(1), 0), Round(Lands), sharer()]);
    assert_eq!(world.after([Restart, Control, Rest]).running(), ["j00-0", "j01-0"]);
    assert_eq!(taken_by(world.claim("c2"))[0].device, 1);
}

#[test]
fn no_member_takes_a_shared_claim_for_which_the_first_has_no_quota() {
    let own = [Sharing::Partition(1), Sharing::Shareable, Sharing::Shareable];
    let own = own.map(|sharing| Device { sharing, ..Device::default() }).to_vec();
    let (pools, named) = (vec![own, vec![Device::default(); 2]], vec![Spec::of(2); 3]);
    let mut world = World::new(&History { pools, named, ..History::default() });
    world.after([Submit(Job { queue: 0, pods: 2, own: None, shares: true }), RivalEnds, Restart]);
    world.after([
        Withdraw(1, 0),
        Withdraw(0, 0),
        Taint(1, 2),
        submit(0, Spec::of(2)),
        RivalEnds,
        Rest,
    ]);
    assert_eq!(world.running(), ["j01-0"]);
}

#[test]
fn a_refused_bind_leaves_no_device_allocated() {
    let mut world = world(&[1]);
    world
        .after([Submit(Job { queue: UNLIMITED, pods: 1, own: None, shares: true })])
        .after(vec![Round(Lands); 2]);
    world.after([Round(Refused)]).at_once();
    assert_eq!((world.count_in_log("Bind {"), world.allocations.len()), (1, 0));
    assert_eq!(world.claim("c2")["metadata"]["finalizers"], json!([]));
}

#[test]
fn a_new_leader_allocates_nothing_while_a_write_of_the_last_may_land() {
    let mut world = world(&[1]);
    world.after([submit(UNLIMITED, Spec::of(1)), Round(Lands), Deliver(1, 9)]);
    assert!(matches!(&world.in_flight[..], [(Effect::WriteClaim(write), _)] if write.is_status));
    world.after([Delete(0), submit(UNLIMITED, Spec::of(1)), Restart]).at_once();
    assert_eq!(world.after([LandLate(0), Rest]).running(), ["j01-0"]);
}

#[test]
fn all_devices_of_a_node_pass_the_quota_as_what_they_come_to() {
    let all = || Spec { requests: vec![vec![Request::default()]], same_numa: None };
    let mut world = world(&[2, 2]);
    world.after([submit(0, all()), submit(0, all()), Rest]);
    assert_eq!(world.running(), ["j00-0"]);
    assert!(
        world.cause("j01-0").starts_with("QuotaExceeded: queue root.q0 is 1 example.com/gpu short")
    );
}

#[test]
fn admin_access_reaches_a_device_in_use_and_leaves_it_free() {
    let admin = json!({"requests": [{"name": "r", "exactly": {"deviceClassName": "gpu", "adminAccess": true}}]});
    let mut world = world(&[1]);
    // The judge would take two results for one device as a fault.
    world.after([submit(UNLIMITED, Spec::of(1)), Rest]).allocations.clear();
    assert_eq!(world.submit_raw(admin).running().len(), 2);
    world.after([Delete(0), submit(UNLIMITED, Spec::of(1))]).allocations.clear();
    assert_eq!(world.at_once().running(), ["j01-0", "j02-0"]);
}

#[test]
fn what_alicorn_cannot_judge_keeps_the_pod_waiting_and_is_named() {
    let request = |more: Value| {
        let mut exactly = json!({"deviceClassName": "gpu"});
        json_patch::merge(&mut exactly, &more);
        json!({"requests": [{"name": "r", "exactly": exactly}]})
    };
    let selector =
        |expression: &str| request(json!({"selectors": [{"cel": {"expression": expression}}]}));
    for (devices, reason, words) in [
        (
            request(json!({"affinity": 1})),
            "WaitingForDevices",
            "Alicorn does not support the field `affinity`",
        ),
        (
            request(json!({"allocationMode": "Some"})),
            "WaitingForDevices",
            "the allocationMode `Some`",
        ),
        (
            request(json!({"count": 1_000_000_000_000_000_000_u64})),
            "WaitingForDevices",
            "a claim can have 32",
        ),
        (
            request(json!({"deviceClassName": "fpga"})),
            "WaitingForDevices",
            "device class fpga does not exist",
        ),
        (selector("true || url('a') == 1"), "WaitingForDevices", "Alicorn does not support `url`"),
        (
            selector("device.attributes['d.io'].no"),
            "SchedulerError",
            "`device.attributes['d.io'].no` cannot be evaluated: no such key: no",
        ),
    ] {
        let cause = world(&[1]).submit_raw(devices).cause("j00-0");
        assert!(cause.starts_with(reason) && cause.contains(words), "{cause}");
    }
}

#[test]
fn a_device_with_a_field_that_alicorn_lacks_is_passed_over() {
    for unknown in [
        json!({"bindingConditions": ["ready"]}),
        json!({"attributes": {"x": {"ints": [1]}}}),
        json!({"new": 1}),
    ] {
        let mut world = world(&[2]);
        let mut slice = world.api.get(Kind::ResourceSlices, "p0-devices").unwrap().clone();
        json_patch::merge(&mut slice["spec"]["devices"][0], &unknown);
        world.api.put(Kind::ResourceSlices, slice);
        world.at_once().after(vec![submit(UNLIMITED, Spec::of(1)); 2]).at_once();
        assert_eq!((world.running().len(), taken_by(world.claim("j00-0"))[0].device), (1, 1));
        assert_eq!(world.count_in_log("has a fault: device d0: Alicorn does not support"), 1);
    }
}
