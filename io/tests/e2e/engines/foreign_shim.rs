//! grpcurl as the shim. It shares no code with ours, and learns the messages by reflection.

use std::path::Path;
use std::process::Command;

use alicorn_lab::{EngineServer, KeyPair, PATIENCE, find_program};
use serde_json::{Value, json};

use super::{engine_with_tls, with_queues};
use crate::harness::PROGRAM;

/// Returns the messages that came back, or the error.
fn grpcurl(
    engine: &EngineServer,
    flags: &[&str],
    rpc: &str,
    request: Value,
) -> Result<Vec<Value>, String> {
    let output = Command::new(find_program("grpcurl").unwrap())
        .env_clear()
        .args(flags)
        .args(["-max-time", &PATIENCE.as_secs().to_string(), "-d", &request.to_string()])
        .args([&engine.address().to_string(), rpc])
        .output()
        .unwrap();
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter()
        .map(Result::unwrap)
        .collect())
}

#[test]
#[ignore = "needs grpcurl: run `cargo lab test`"]
fn grpcurl_registers_asks_and_receives_the_allocation() {
    let mut engine = EngineServer::start(Path::new(PROGRAM), &[]).unwrap();
    let try_call = |rpc: &str, mut request: Value| {
        request["rmID"] = "curl".into();
        grpcurl(&engine, &["-plaintext"], &format!("si.v1.Scheduler/{rpc}"), request)
    };
    let call = |rpc, request| try_call(rpc, request).unwrap();
    let cpu = |millicores: u32| json!({"resources": {"vcore": {"value": millicores}}});
    let create = |id| json!({"nodes": [{"nodeID": id, "action": "CREATE", "schedulableResource": cpu(1000)}]});
    let ask = |key, application| json!({"allocations": [{"allocationKey": key, "applicationID": application, "resourcePerAlloc": cpu(1000)}]});
    let placed = |key, node| {
        [
            json!({"new": [{"allocationKey": key, "nodeID": node, "applicationID": "app", "partitionName": "default"}]}),
        ]
    };

    let early = try_call("UpdateNode", create("n1")).unwrap_err();
    assert!(early.contains("RegisterResourceManager first"), "{early}");
    let invalid =
        try_call("RegisterResourceManager", json!({"config": "partitions: 7"})).unwrap_err();
    assert!(invalid.contains("InvalidArgument") && invalid.contains("line 1"), "{invalid}");

    call("RegisterResourceManager", json!({"config": with_queues("{name: q}")}));
    assert_eq!(call("UpdateNode", create("n1")), [json!({"accepted": [{"nodeID": "n1"}]})]);
    let application = json!({"applicationID": "app", "queueName": "root.q", "ugi": {"user": "me"}});
    let accepted = call("UpdateApplication", json!({"new": [application]}));
    assert_eq!(accepted, [json!({"accepted": [{"applicationID": "app"}]})]);
    assert_eq!(
        call("UpdateAllocation", ask("any key é.007", "app")),
        placed("any key é.007", "n1")
    );

    // This one is placed while no stream is open to say so.
    assert_eq!(call("UpdateAllocation", ask("second.1", "app")), [] as [Value; 0]);
    call("UpdateNode", create("n2"));
    assert_eq!(call("UpdateAllocation", json!({})), placed("second.1", "n2"));

    let rejected = &call("UpdateAllocation", ask("lost", "other"))[0]["rejectedAllocations"][0];
    assert_eq!([&rejected["allocationKey"], &rejected["applicationID"]], ["lost", "other"]);

    let everything = json!({"releases": {"allocationsToRelease": [{"applicationID": "app"}]}});
    let released = call("UpdateAllocation", everything);
    assert_eq!(released.iter().flat_map(|it| it["released"].as_array().unwrap()).count(), 2);

    let daemon = engine.daemon().unwrap();
    assert_eq!(daemon.get("/healthz").unwrap().0, 200);
    daemon.terminate().unwrap();
    assert!(daemon.wait_for_exit(PATIENCE).unwrap().success());
    assert!(!daemon.log().contains("panicked at"), "{}", daemon.log());
}

#[test]
#[ignore = "needs grpcurl: run `cargo lab test`"]
fn with_tls_only_a_client_with_the_right_certificate_gets_in() {
    let directory = tempfile::tempdir().unwrap();
    let [own, shim, stranger] = ["engine", "shim", "stranger"]
        .map(|name| KeyPair::generate(directory.path(), name).unwrap());
    let engine = engine_with_tls(&own, &shim);
    let check_health = |client: Option<&KeyPair>| {
        let mut flags = vec!["-cacert", own.certificate.to_str().unwrap()];
        if let Some(KeyPair { certificate, key }) = client {
            flags.extend(["-cert", certificate.to_str().unwrap(), "-key", key.to_str().unwrap()]);
        }
        flags.extend(["-connect-timeout", if client == Some(&shim) { "120" } else { "2" }]);
        grpcurl(
            &engine,
            &flags,
            "grpc.health.v1.Health/Check",
            json!({"service": "si.v1.Scheduler"}),
        )
    };

    assert_eq!(check_health(Some(&shim)).unwrap(), [json!({"status": "SERVING"})]);
    check_health(Some(&stranger)).unwrap_err();
    check_health(None).unwrap_err();
}
