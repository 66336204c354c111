//! From YuniKorn's chart to Alicorn's and back, with Helm and Kubernetes' own controllers.
//!
//! All the while, [`World`] asserts that at most one scheduler may bind, and that no pod slips past the webhook.

mod kubelet;
mod proxy;
mod world;
mod yunikorn_webhook;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use self::kubelet::Image::{self, Alicorn, YuniKornScheduler, YuniKornWebhook};
use self::world::{Routing, World};
use crate::admission::CONFIGURATIONS;

const YUNIKORN: &[Image] = &[YuniKornScheduler, YuniKornWebhook];
const YUNIKORN_CHART: &str = "tests/e2e/switch/yunikorn";
/// A test that fails has to wait for Helm to give up.
const WAIT: &str = "--wait --timeout=2m";
const MISSING_IMAGE: &str = "--set=image.repository=localhost/misspelt";
/// As the migration guide names them.
const WEBHOOK_PARTS: &str = "deployment,serviceaccount,secret,role,rolebinding,clusterrole,clusterrolebinding alicorn-admission";

fn chart(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn with_yunikorn(flags: &str) -> World {
    let mut world = World::start();
    let install = format!("install {flags} yunikorn");
    world.helm(&install, Some(&chart(YUNIKORN_CHART))).unwrap();
    world.settle(YUNIKORN, 0);
    world.start_submitting();
    world
}

fn upgrade(world: &mut World, flags: &str) -> anyhow::Result<String> {
    world.helm(&format!("upgrade {flags} yunikorn"), Some(&chart("chart")))
}

fn pods_of_yunikorn(world: &World) -> [Vec<Value>; 2] {
    [YuniKornScheduler, YuniKornWebhook].map(|image| world.pod_names(image))
}

fn configurations(world: &World) -> usize {
    let exists = |path: &&str| match world.lab.api().get::<Value>(path) {
        Ok(_) => true,
        Err(error) if error.to_string().contains("404 Not Found") => false,
        Err(error) => panic!("{error}"),
    };
    CONFIGURATIONS.into_iter().filter(exists).count()
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn a_plain_upgrade_and_a_plain_rollback_leave_no_gap() {
    let mut world = with_yunikorn("--server-side=true");
    upgrade(&mut world, WAIT).unwrap();
    world.settle(&[Alicorn; 4], 0);
    world.assert_alicorn_binds("after-the-upgrade");

    world.helm(&format!("rollback yunikorn 1 {WAIT}"), None).unwrap();
    world.settle(YUNIKORN, 0);
    world.stop_submitting();
    let left = world.kubectl("get deployments,serviceaccounts,clusterroles --output=name");
    assert!(!left.contains("alicorn"), "{left}");
}

/// With client-side apply, as in a release that Helm 3 made.
#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn yunikorn_works_on_through_a_stalled_upgrade_and_the_guides_way_back_leaves_no_gap() {
    let mut world = with_yunikorn("--server-side=false");
    world.routing = Routing::Direct;
    let secret = |world: &World| {
        world.lab.api().get::<Value>(yunikorn_webhook::SECRET).unwrap()["data"].take()
    };
    let before = (pods_of_yunikorn(&world), secret(&world));

    // These are YuniKorn's defaults, which a saved values file may hold.
    let saved = "--set=admissionController.hostNetwork=true,admissionController.replicaCount=1";
    let stalled = upgrade(&mut world, &format!("--wait --timeout=5s {MISSING_IMAGE} {saved}"));
    assert!(stalled.unwrap_err().to_string().contains("not ready"));
    world.settle(YUNIKORN, 3);
    assert_eq!((pods_of_yunikorn(&world), secret(&world)), before);
    world.helm(&format!("rollback yunikorn 1 {WAIT}"), None).unwrap();
    world.settle(YUNIKORN, 0);
    assert_eq!((pods_of_yunikorn(&world), secret(&world)), before);

    upgrade(&mut world, &format!("{WAIT} --set=admissionController.hostNetwork=true")).unwrap();
    world.settle(&[Alicorn; 4], 0);
    world.assert_alicorn_binds("after-the-upgrade");

    world.kubectl(&format!("annotate {WEBHOOK_PARTS} helm.sh/resource-policy=keep"));
    world.helm(&format!("rollback yunikorn 1 {WAIT}"), None).unwrap();
    world.settle(&[Alicorn, YuniKornScheduler, YuniKornWebhook], 0);
    world.kubectl(&format!("delete {WEBHOOK_PARTS}"));
    world.settle(YUNIKORN, 0);
    world.stop_submitting();
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn applied_manifests_stall_safely_and_the_switch_can_be_made_final() {
    let apply = |world: &mut World, path: &str, arguments: &str| {
        let text = world.helm(&format!("template {arguments}"), Some(&chart(path)));
        fs::write(world.directory.path().join("all.yaml"), text.unwrap()).unwrap();
        world.kubectl("apply --filename=all.yaml");
    };
    let mut world = World::start();
    apply(&mut world, YUNIKORN_CHART, "yunikorn");
    world.settle(YUNIKORN, 0);
    world.start_submitting();

    let before = pods_of_yunikorn(&world);
    apply(&mut world, "chart", &format!("{MISSING_IMAGE} yunikorn"));
    world.settle(YUNIKORN, 4);
    assert_eq!(pods_of_yunikorn(&world), before);

    apply(&mut world, "chart", "yunikorn");
    world.settle(&[Alicorn; 4], 0);
    world.assert_alicorn_binds("after-the-upgrade");

    world.kubectl("delete secret admission-controller-secrets");
    world.wait_for_new_registrations(2);
    world.assert_alicorn_binds("once-it-is-final");
    world.stop_submitting();

    assert_eq!(configurations(&world), 2);
    world.kubectl("delete --ignore-not-found --filename=all.yaml");
    assert_eq!(configurations(&world), 0);
}

#[test]
#[ignore = "needs a control plane: run `cargo lab test`"]
fn the_released_chart_is_upgraded_with_its_values_and_an_uninstall_leaves_no_webhook() {
    let mut world = World::start();
    let install = "install --set=image.tag=earlier yunikorn";
    world.helm(install, Some(&chart("tests/released/chart"))).unwrap();
    world.settle(&[Alicorn; 4], 0);
    world.start_submitting();

    upgrade(&mut world, &format!("{WAIT} --reuse-values --set=image.tag=later")).unwrap();
    world.settle(&[Alicorn; 4], 0);
    world.assert_alicorn_binds("after-the-upgrade");
    world.stop_submitting();

    assert_eq!(configurations(&world), 2);
    world.helm("uninstall yunikorn", None).unwrap();
    world.settle(&[], 0);
    assert_eq!(configurations(&world), 0);
}
