//! The measurements that need a control plane. Each starts a fresh one.

use std::io::{Write, stderr};
use std::ops::Range;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use alicorn_lab::{
    Api, Arrivals, Daemon, Lab, PATIENCE, User, Workload, devices, objects, wait_for,
};
use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};

use super::case::{Backlog, Case};
use super::contender::{ALICORN, Contender};
use super::figures::Figures;
use super::figures::Measure::{self, *};
use super::{kueue, limit};

pub(super) const CHURN: &str = "churn";
pub(super) const DEVICES: &str = "devices";
pub(super) const RESTART: &str = "restart";
pub(super) const FAILOVER: &str = "failover";
pub(super) const NO_BACKLOG: &str = "no backlog";
pub(super) const BACKLOG: &str = "backlog";
pub(super) const EARLY_CHURN: &str = "second quarter";
pub(super) const LATE_CHURN: &str = "last quarter";

/// A scheduler that writes no `Scheduled` Event for this long has dropped the rest. Other Events may come first.
const EVENT_SILENCE_SECONDS: u64 = 15;
const SCHEDULED: &str = "/api/v1/events?fieldSelector=reason=Scheduled";

pub(super) fn drain(backlog: Backlog, contender: &Contender, out: &mut Figures) -> Result<()> {
    let case = backlog.case.name();
    let lab = prepare_for(case, contender.name(), backlog)?;
    for batch in backlog.others() {
        // A new CRD is served a moment after it is made, so only the first object of a batch may be refused.
        let Some((first, rest)) = batch.split_first() else { continue };
        wait_for("a new kind to be served", PATIENCE, || Ok(lab.api().create(first).ok()))?;
        lab.api().create_all(rest)?;
    }
    let workload = backlog.workload;
    if let Contender::Kueue(source) = contender {
        kueue::install(&lab, source, workload)?;
        create(lab.api(), 0..workload.pods, |number| kueue::gated(backlog.pod(number), workload))?;
    } else {
        create(lab.api(), 0..workload.pods, |number| backlog.pod(number))?;
    }
    time_drain(&lab, case, backlog, contender, out)
}

/// Each node has eight GPUs, and each pod a ResourceClaim of its own for one.
pub(super) fn drain_claims(
    workload: Workload,
    contender: &Contender,
    out: &mut Figures,
) -> Result<()> {
    let (lab, none) = (prepare(DEVICES, contender.name(), workload)?, json!({}));
    let (api, gpus) = (lab.api(), devices::gpus(8, &none));
    api.create(&devices::class())?;
    create(api, 0..workload.nodes, |number| devices::slice(&workload.node_name(number), &gpus))?;
    create(api, 0..workload.pods, |number| devices::claim(&Workload::pod_name(number), &none))?;
    create(api, 0..workload.pods, |it| {
        devices::claiming(workload.pod(it), &Workload::pod_name(it))
    })?;
    time_drain(&lab, DEVICES, Backlog::new(Case::Plain, workload), contender, out)
}

/// The rate runs from the first change of a pod on a node, which may be a placeholder or a victim, to the last bind.
/// The costs run from the start to the last Event.
fn time_drain(
    lab: &Lab,
    case: &str,
    backlog: Backlog,
    contender: &Contender,
    out: &mut Figures,
) -> Result<()> {
    let workload = backlog.workload;
    // A collection takes the API server a second. So each run starts just after one, and meets as many as the others.
    lab.api().write("GET", "/debug/pprof/heap?gc=1", None)?;
    let mut changes = Arrivals::of_binds(lab.api())?;
    let mut binds = Arrivals::of_binds(lab.api())?.named(Workload::POD_PREFIX);
    let events = Arrivals::new(lab.api(), SCHEDULED)?.named(Workload::POD_PREFIX);

    let start = Instant::now();
    let daemon = contender.spawn(lab)?;
    let kueue = if let Contender::Kueue(source) = contender {
        Some(kueue::spawn(lab, source)?)
    } else {
        None
    };
    let [began, first, last] = thread::scope(|scope| {
        let poster = daemon.is_none().then(|| scope.spawn(|| limit::write_all(lab, backlog)));
        let began = changes.wait_for(1).map(|()| seconds(start));
        drop(changes);
        let mut time = |count| binds.wait_for(count).map(|()| seconds(start));
        let times = began.and_then(|began| Ok([began, time(1)?, time(workload.pods - 1)?]));
        // If a client has failed, that is why binds are missing.
        poster.map(|it| it.join().map_err(|_| anyhow!("a client panicked"))?).transpose()?;
        times
    })
    .with_context(|| String::from_iter(daemon.iter().chain(&kueue).map(Daemon::log)))?;

    let mut sample = vec![(PodsPerSecond, workload.pods as f64 / (last - began))];
    if let Some(daemon) = &daemon {
        sample.push((SecondsToFirstBind, first));
        let daemons = Vec::from_iter(kueue.iter().chain([daemon]));
        sample.extend(costs(&daemons, workload.pods, events, start, Duration::ZERO)?);
    }
    out.record(case, contender.name(), &sample);
    Ok(())
}

/// Behind a backlog of the workload's size, a fifth as many pods are created, bound and deleted, in four waves.
pub(super) fn churn(workload: Workload, contender: &Contender, out: &mut Figures) -> Result<()> {
    let lab = prepare(CHURN, contender.name(), workload)?;
    let daemon = contender.spawn(&lab)?.context("only a scheduler can meet churn")?;
    pile_up(lab.api(), workload)?;
    let (pods, before) = (workload.pods / 5, daemon.usage()?.processor);
    let events = Arrivals::new(lab.api(), SCHEDULED)?;

    let start = Instant::now();
    for wave in waves(pods, 4) {
        come_and_go(lab.api(), workload, wave).with_context(|| daemon.log())?;
    }
    let rate = (PodsPerSecond, pods as f64 / seconds(start));
    let costs = costs(&[&daemon], pods, events, start, before)?;
    out.record(CHURN, contender.name(), &[&[rate], &costs[..]].concat());
    Ok(())
}

/// Each scheduler starts on the same cluster, and finds one pod waiting.
pub(super) fn restart(workload: Workload, turns: &[Contender], out: &mut Figures) -> Result<()> {
    let lab = prepare(RESTART, "each scheduler", workload)?;
    create(lab.api(), 0..workload.pods, |number| workload.running_pod(number))?;
    for (contender, number) in turns.iter().zip(workload.pods..) {
        lab.api().create(&workload.pod(number))?;
        let mut binds = Arrivals::of_binds(lab.api())?;
        let start = Instant::now();
        let daemon = contender.spawn(&lab)?.context("only a scheduler can restart")?;
        binds.wait_for(1).with_context(|| daemon.log())?;
        let sample = [(SecondsToFirstBind, seconds(start)), (PeakMib, daemon.usage()?.peak_mib)];
        out.record(RESTART, contender.name(), &sample);
    }
    let programs = turns
        .iter()
        .filter_map(|it| if let Contender::Alicorn(path) = it { Some(path) } else { None });
    let mut rounds = programs.zip(workload.pods + turns.len()..);
    rounds.try_for_each(|(program, number)| failover(&lab, program, &workload.pod(number), out))
}

/// A leader shuts down, as in an upgrade, and its standby finds one pod waiting.
fn failover(lab: &Lab, program: &Path, pod: &Value, out: &mut Figures) -> Result<()> {
    let kubeconfig = lab.kubeconfig(User::Admin, &lab.url())?;
    let replica = |words| {
        let mut daemon = Daemon::spawn(lab, program, &kubeconfig, &["--leader-elect"])?;
        daemon.wait_for_log(&[words])?;
        daemon.wait_until_ready().map(|()| daemon)
    };
    let (mut leader, mut standby) =
        (replica("every running pod is charged")?, replica("standing by")?);
    let (mut binds, start) = (Arrivals::of_binds(lab.api())?, Instant::now());
    leader.terminate()?;
    leader.wait_for_exit(PATIENCE)?;
    lab.api().create(pod)?;
    binds.wait_for(1).with_context(|| standby.log())?;
    out.record(
        FAILOVER,
        ALICORN,
        &[(SecondsToFirstBind, seconds(start)), (PeakMib, standby.usage()?.peak_mib)],
    );
    // It gives the Lease back for the next round.
    standby.terminate()?;
    standby.wait_for_exit(PATIENCE).map(drop)
}

/// Single pods are timed before the backlog exists, and after each of its pods has an Event that says why it waits.
pub(super) fn backlog(workload: Workload, alicorn: &Contender, out: &mut Figures) -> Result<()> {
    let lab = prepare(BACKLOG, alicorn.name(), workload)?;
    let mut daemon = alicorn.spawn(&lab)?.context("only a scheduler has a backlog")?;
    daemon.wait_until_ready()?;
    let time_single_pods = |case: &str, numbers: Range<usize>, out: &mut Figures| {
        let mut binds = Arrivals::of_binds(lab.api())?;
        numbers.into_iter().try_for_each(|number| {
            let start = Instant::now();
            lab.api().create(&workload.pod(number))?;
            binds.wait_for(1)?;
            out.record(case, alicorn.name(), &[(MsToBind, 1000.0 * seconds(start))]);
            anyhow::Ok(())
        })
    };
    let probes = workload.pods.min(200) / 2;
    time_single_pods(NO_BACKLOG, 0..probes, out)?;

    let mut events = Arrivals::new(lab.api(), "/api/v1/namespaces/backlog/events")?;
    pile_up(lab.api(), workload)?;
    events.wait_for(workload.pods)?;
    // The kernel counts processor time in hundredths of a second, so a small share needs a long look.
    let (before, start) = (daemon.usage()?.processor, Instant::now());
    thread::sleep(Duration::from_millis(workload.pods as u64).min(Duration::from_secs(30)));
    let usage = daemon.usage()?;
    let idle = 100.0 * (usage.processor - before).as_secs_f64() / seconds(start);
    out.record(BACKLOG, alicorn.name(), &[(IdlePercent, idle), (ResidentMib, usage.resident_mib)]);
    time_single_pods(BACKLOG, probes..2 * probes, out)
}

/// Memory is read after each wave.
pub(super) fn endurance(workload: Workload, alicorn: &Contender, out: &mut Figures) -> Result<()> {
    let lab = prepare("endurance", alicorn.name(), workload)?;
    let daemon = alicorn.spawn(&lab)?.context("only a scheduler can meet churn")?;
    for wave in waves(workload.pods, (workload.pods / 1000).max(4)) {
        let quarter = [None, Some(EARLY_CHURN), None, Some(LATE_CHURN)];
        let case = quarter.get(4 * wave.start / workload.pods).copied().flatten();
        come_and_go(lab.api(), workload, wave).with_context(|| daemon.log())?;
        if let Some(case) = case {
            out.record(case, alicorn.name(), &[(ResidentMib, daemon.usage()?.resident_mib)]);
        }
    }
    Ok(())
}

fn prepare(case: &str, contender: &str, workload: Workload) -> Result<Lab> {
    prepare_for(case, contender, Backlog::new(Case::Plain, workload))
}

fn prepare_for(case: &str, contender: &str, backlog: Backlog) -> Result<Lab> {
    writeln!(stderr(), "{case}: {contender} ...")?;
    let lab = Lab::start()?;
    let mut settings = objects::queue_config("yunikorn-configs", &backlog.queues_yaml());
    let unthrottled = json!({"kubernetes.qps": "100000", "kubernetes.burst": "100000"});
    json_patch::merge(&mut settings, &json!({"data": unthrottled}));
    lab.api().create(&settings)?;
    create(lab.api(), 0..backlog.workload.nodes, |number| backlog.node(number))?;
    Ok(lab)
}

fn create(api: &Api, numbers: Range<usize>, manifest: impl Fn(usize) -> Value) -> Result<()> {
    let mut manifests = numbers.map(manifest).peekable();
    while manifests.peek().is_some() {
        api.create_all(&Vec::from_iter(manifests.by_ref().take(1000)))?;
    }
    Ok(())
}

/// Creates pods that cannot fit, and waits until the scheduler has given each its condition.
fn pile_up(api: &Api, workload: Workload) -> Result<()> {
    api.post("/api/v1/namespaces", &json!({"metadata": {"name": "backlog"}}))?;
    for wave in waves(workload.pods, workload.pods.div_ceil(1000)) {
        let mut changes = Arrivals::new(api, "/api/v1/namespaces/backlog/pods")?;
        create(api, wave.clone(), |number| workload.oversized_pod(number))?;
        changes.wait_for(2 * wave.len())?;
    }
    Ok(())
}

fn waves(pods: usize, count: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).map(move |wave| pods * wave / count..pods * (wave + 1) / count)
}

fn come_and_go(api: &Api, workload: Workload, wave: Range<usize>) -> Result<()> {
    // A watch for each wave: one that lasted for many could not resume once the server had dropped its history.
    let mut binds = Arrivals::of_binds(api)?;
    create(api, wave.clone(), |number| workload.pod(number))?;
    binds.wait_for(wave.len())?;
    api.delete("/api/v1/namespaces/default/pods?gracePeriodSeconds=0")
}

/// Waits for the pods' `Scheduled` Events.
fn costs(
    daemons: &[&Daemon],
    pods: usize,
    events: Arrivals,
    start: Instant,
    processor_before: Duration,
) -> Result<[(Measure, f64); 4]> {
    let mut events = events.giving_up_after(EVENT_SILENCE_SECONDS);
    let (mut written, mut last) = (0, seconds(start));
    while written < pods && events.wait_for_one()? {
        (written, last) = (written + 1, seconds(start));
    }
    let usages = daemons.iter().map(|it| it.usage()).collect::<Result<Vec<_>>>()?;
    let processor =
        (usages.iter().map(|it| it.processor).sum::<Duration>() - processor_before).as_secs_f64();
    Ok([
        (ProcessorMsPerPod, 1000.0 * processor / pods as f64),
        (PeakMib, usages.iter().map(|it| it.peak_mib).sum()),
        (SecondsToLastEvent, last),
        (EventsWrittenPercent, 100.0 * written as f64 / pods as f64),
    ])
}

fn seconds(start: Instant) -> f64 {
    start.elapsed().as_secs_f64()
}
