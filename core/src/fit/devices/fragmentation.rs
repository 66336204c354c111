//! How much of a node's shareable devices is of no use to the pods that the cluster has. A pod goes where that grows
//! least.
//!
//! The idea is that of Weng and others, "Beware of Fragmentation", USENIX ATC 2023. They count what the next pod of a
//! shape could not use. This adds what would be left if such pods filled the node, which packs better.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::rc::Rc;

use im::OrdMap;
use smallvec::SmallVec;

use super::on_node::{Amounts, Device, NodeDevices};
use crate::model::{DeviceClassName, DeviceKind, PodUid, Quantities, Resources, narrow};
use crate::sign::{Sign, replace};

/// Only the commonest shapes count.
const MOST_SHAPES: usize = 64;
/// One whole device.
const WHOLE: i64 = 1_000_000;

/// What a pod asks for, with its first request for shareable devices.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    pub cores_and_memory: [i64; 2],
    pub class: DeviceClassName,
    pub count: usize,
    pub capacity: Quantities,
}

/// Of the own pods, waiting or running.
#[derive(Clone, Default)]
pub struct Shapes {
    by_pod: OrdMap<PodUid, Shape>,
    counts: OrdMap<Shape, usize>,
}

pub struct Fragmentation<'a> {
    commonest: Vec<(&'a Shape, usize)>,
    /// For each kind of device that has come up, the part of one that each shape takes.
    parts: RefCell<Vec<(&'a DeviceKind, Parts)>>,
}

type Parts = Rc<[Option<i64>]>;

pub fn cores_and_memory(resources: &Resources) -> [i64; 2] {
    let mut found = [0; 2];
    for (name, amount) in resources.iter() {
        match (name.as_str(), &mut found) {
            ("vcore", [it, _]) | ("memory", [_, it]) => *it = narrow(amount),
            _ => {}
        }
    }
    found
}

impl Shapes {
    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    pub fn set(&mut self, pod: &PodUid, shape: Option<Shape>) {
        if self.by_pod.get(pod) != shape.as_ref() {
            shape.as_ref().inspect(|new| Sign::Added.count(&mut self.counts, new));
            replace(&mut self.by_pod, pod, shape)
                .inspect(|old| Sign::Removed.count(&mut self.counts, old));
        }
    }

    /// `None` while no pod asks for a share.
    pub fn fragmentation(&self) -> Option<Fragmentation<'_>> {
        let mut commonest = Vec::from_iter(self.counts.iter().map(|(shape, pods)| (shape, *pods)));
        commonest.sort_by_key(|(_, pods)| Reverse(*pods));
        commonest.truncate(MOST_SHAPES);
        (!commonest.is_empty()).then(|| Fragmentation { commonest, parts: RefCell::default() })
    }
}

impl<'a> Fragmentation<'a> {
    /// `room` is the node's free cores and memory. `taking` is a share that counts as taken too, with its device.
    pub fn of(
        &self,
        node: &NodeDevices<'a>,
        room: [i64; 2],
        taking: Option<(usize, &Amounts)>,
    ) -> i64 {
        let mut kinds = SmallVec::<[(&Device<'a>, SmallVec<[i64; 8]>); 1]>::new();
        let shareable =
            node.devices.iter().enumerate().filter(|(_, it)| it.listed.kind.is_shareable);
        for (at, device) in shareable.filter(|(_, it)| !it.is_owned()) {
            let free = free_part(device, taking.filter(|(of, _)| *of == at).map(|(_, it)| it));
            match kinds.iter_mut().find(|(first, _)| first.listed.kind == device.listed.kind) {
                Some((_, all)) => all.push(free),
                None => kinds.push((device, SmallVec::from_slice(&[free]))),
            }
        }
        kinds
            .iter()
            .map(|(first, free)| self.of_kind(first, free, room))
            .fold(0, i64::saturating_add)
    }

    fn of_kind(&self, first: &Device<'a>, free: &[i64], room: [i64; 2]) -> i64 {
        let total: i64 = free.iter().sum();
        let mut last_class = None;
        let waste = |((shape, pods), part): (&(&'a Shape, usize), &Option<i64>)| {
            let known = last_class.take_if(|(class, _)| *class == &shape.class);
            let (_, is_in_class) = *last_class.insert(
                known.unwrap_or_else(|| (&shape.class, first.is_in(&shape.class) == Ok(true))),
            );
            let waste = part.map_or(2 * total, |part| shape.waste(part, free, total, room));
            if is_in_class { waste.saturating_mul(*pods as i64) } else { 0 }
        };
        self.commonest
            .iter()
            .zip(&*self.parts_of(&first.listed.kind))
            .map(waste)
            .fold(0, i64::saturating_add)
    }

    fn parts_of(&self, kind: &'a DeviceKind) -> Parts {
        let mut known = self.parts.borrow_mut();
        if let Some((_, parts)) = known.iter().find(|(it, _)| *it == kind) {
            return parts.clone();
        }
        // Rounded down, as what is free is rounded up, so that an exact fit stays one.
        let part = |(shape, _): &(&Shape, usize)| {
            let amounts = kind.amounts_for(&shape.capacity)?.into_iter().zip(&kind.capacities);
            let parts =
                amounts.filter_map(|(it, of)| (it * i128::from(WHOLE)).checked_div(of.value.0));
            Some(narrow(parts.max().unwrap_or(0)).max(1))
        };
        let parts = Parts::from_iter(self.commonest.iter().map(part));
        known.push((kind, parts.clone()));
        parts
    }
}

impl Shape {
    /// `part` is what it takes of one device.
    fn waste(&self, part: i64, free: &[i64], total: i64, room: [i64; 2]) -> i64 {
        let (count, by_room) = (self.count as i64, room.into_iter().zip(self.cores_and_memory));
        let pods =
            by_room.filter_map(|(room, asked)| room.checked_div(asked)).min().unwrap_or(i64::MAX);
        if pods <= 0 || free.iter().filter(|it| **it >= part).count() < self.count {
            return 2 * total;
        }
        let too_small: i64 = free.iter().filter(|it| **it < part).sum();
        let pods = pods.min(free.iter().map(|it| it / part).sum::<i64>() / count.max(1));
        too_small + total - pods * count * part
    }
}

/// By the capacity of which the least is left.
fn free_part(device: &Device<'_>, taking: Option<&Amounts>) -> i64 {
    let parts = device.left.iter().zip(&device.listed.kind.capacities).enumerate();
    let parts = parts.filter_map(|(index, (left, of))| {
        let left = (left - taking.and_then(|it| it.get(index)).unwrap_or(&0)).max(0);
        (left * i128::from(WHOLE) + of.value.0 - 1).checked_div(of.value.0)
    });
    parts.min().map_or(WHOLE, narrow)
}
