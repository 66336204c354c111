mod faults;
mod text;
mod warnings;

use std::fmt::Write;
use std::time::Duration;

use expect_test::{Expect, expect};

use super::policy::{Acl, Policy, Properties, QueuePolicy};
use super::{Config, values};

/// What differs from the defaults.
fn describe_queue(name: &str, queue: &QueuePolicy) -> String {
    let parts = |queue: &QueuePolicy| {
        let Acl { everyone, users, groups } = &queue.submitters;
        let Properties {
            application_order,
            priority_first,
            is_priority_fence,
            priority_offset,
            preemption,
            preemption_delay,
            quota_preemption_delay,
            state,
            options,
        } = &queue.properties;
        [
            format!("max {:?}", queue.max.resources),
            format!("applications {:?}", queue.max.applications),
            format!("guaranteed {:?}", queue.guaranteed),
            format!("all={everyone} {users:?} {groups:?}"),
            format!("users {:?}", queue.user_limits),
            format!("groups {:?}", queue.group_limits),
            format!("{:?}", queue.property_map),
            format!("{application_order:?}, priority first: {priority_first}"),
            format!("{state:?}"),
            format!("{options:?}"),
            format!("priority fence: {is_priority_fence}, offset {priority_offset}"),
            format!(
                "preemption {preemption:?} after {preemption_delay:?}, {quota_preemption_delay:?}"
            ),
        ]
    };
    let mut text = format!("{name} {}\n", if queue.is_parent { "parent" } else { "leaf" });
    for (part, default) in parts(queue).into_iter().zip(parts(&QueuePolicy::default())) {
        if part != default {
            writeln!(text, "  {part}").unwrap();
        }
    }
    let template = queue.template.as_ref();
    text + &template.map(|leaf| describe_queue(&format!("{name}.*"), leaf)).unwrap_or_default()
}

fn check(text: &str, expected: Expect) {
    let config = Config::parse(text).unwrap();
    let Policy { queues, rules, node_order, preemption, .. } = config.policy();
    let queues = queues.iter().map(|(path, queue)| describe_queue(path.as_str(), queue));
    let rules = Vec::from_iter(rules.iter().map(|rule| (&rule.source, rule.create)));
    let queues = String::from_iter(queues);
    expected.assert_eq(&format!("{queues}{rules:?}\n{node_order:?}\n{preemption:?}\n"));
}

/// The faults, or else the warnings.
fn findings(text: &str) -> String {
    let lines: Vec<_> = match Config::parse(text) {
        Ok(config) => {
            config.warnings().iter().map(|warning| format!("warning, {warning}")).collect()
        }
        Err(error) => error.faults().iter().map(ToString::to_string).collect(),
    };
    if lines.is_empty() { "accepted".into() } else { lines.join("\n    ") }
}

/// Each case, and then what is found in the file made of it.
fn check_findings(file: fn(&str) -> String, cases: &[&str], expected: Expect) {
    let lines = cases.iter().map(|case| format!("{case:?}\n    {}\n", findings(&file(case))));
    expected.assert_eq(&lines.collect::<String>());
}

/// The settings begin on line 3.
fn in_partition(settings: &str) -> String {
    let queues =
        "[{name: leaf}, {name: Flagged, parent: true}, {name: implied, queues: [{name: a}]}]";
    format!("partitions:\n- queues: {queues}\n  {}\n", settings.replace('\n', "\n  "))
}

/// The settings of `root.a` begin on line 4.
fn in_queue(settings: &str) -> String {
    format!("partitions:\n- queues:\n  - name: a\n    {}\n", settings.replace('\n', "\n    "))
}

const FULL: &str = "\
checksum: 0123ABCD
partitions:
  - name: Default # the only one
    nodesortpolicy:
      type: binpacking
      resourceweights: {vcore: 4, nvidia.com/gpu: '0.5'}
    preemption: {enabled: no, quotapreemptionenabled: 'True'}
    placementrules:
      - name: Provided
      - {name: tag, value: Namespace, create: true}
      - {name: user, create: true, parent: {name: fixed, value: tenants}}
      - {name: fixed, value: Root.Batch.007}
    limits:
      - {limit: all, users: [ann, '*'], maxapplications: '9'}
    queues:
      - name: Root
        adminacl: ' ops'
        properties: {alicorn.evictions.per.minute: 0}
        queues:
          - name: Batch
            submitacl: ann,system:serviceaccount:ci:bot dev
            adminacl: bob
            resources: &small
              max: {vcore: 2, memory: 1Gi, nvidia.com/gpu: 0}
              guaranteed: {vcore: 1}
            queues:
              - {name: 007, submitacl: '*', resources: *small}
              - {name: no, maxapplications: 3, resources: {max: {vcore: 500m, pods: '10'}}}
          - name: tenants
            parent: true
            resources: {max: {vcore: 0}}
            limits:
              - {groups: [ops, dev], maxresources: {vcore: 2, pods: 0}}
              - {groups: ['*'], maxapplications: 1}
            childtemplate:
              maxapplications: 2
              properties: {application.sort.policy: fair, version: 1.10}
              resources: *small
";

#[test]
fn reads_every_setting() {
    check(
        FULL,
        expect![[r#"
            root parent
              all=false {} {"ops"}
              users {"*": Max { resources: {}, applications: Some(9) }, "ann": Max { resources: {}, applications: Some(9) }}
              {"alicorn.evictions.per.minute": "0"}
            root.batch parent
              max {"memory": 1073741824, "nvidia.com/gpu": 0, "vcore": 2000}
              guaranteed {"vcore": 1000}
              all=false {"ann", "bob", "system:serviceaccount:ci:bot"} {"dev"}
            root.batch.007 leaf
              max {"memory": 1073741824, "nvidia.com/gpu": 0, "vcore": 2000}
              guaranteed {"vcore": 1000}
              all=true {} {}
            root.batch.no leaf
              max {"pods": 10, "vcore": 500}
              applications Some(3)
            root.tenants parent
              groups [("ops", Max { resources: {"pods": 0, "vcore": 2000}, applications: None }), ("dev", Max { resources: {"pods": 0, "vcore": 2000}, applications: None }), ("*", Max { resources: {}, applications: Some(1) })]
            root.tenants.* leaf
              max {"memory": 1073741824, "nvidia.com/gpu": 0, "vcore": 2000}
              applications Some(2)
              guaranteed {"vcore": 1000}
              {"application.sort.policy": "fair", "version": "1.10"}
              Fair, priority first: true
            [(Provided, false), (Tag("namespace"), true), (User, true), (Fixed("root.batch.007"), false)]
            NodeOrder { packs: true, packs_extended: false, weights: {"nvidia.com/gpu": 0.5, "vcore": 4.0} }
            Preemption { between_queues: false, over_quota: true, evictions_per_minute: Some(0) }
        "#]],
    );
}

#[test]
fn properties_pass_down_but_for_offsets_and_fences() {
    let queues = "\
properties: {application.sort.policy: fair, priority.policy: Fence, priority.offset: -5, preemption.policy: fence}
queues:
- name: b
  properties: {preemption.policy: Disabled, preemption.delay: 1m, quota.preemption.delay: 1h}
  childtemplate: {properties: {note: x}}
  queues:
  - name: c
    properties: {application.sort.policy: Fair, application.sort.priority: Disabled, preemption.delay: soon}
- name: d";
    check(
        &in_queue(queues),
        expect![[r#"
            root parent
            root.a parent
              {"application.sort.policy": "fair", "preemption.policy": "fence", "priority.offset": "-5", "priority.policy": "Fence"}
              Fair, priority first: true
              priority fence: true, offset -5
              preemption Fence after 30s, None
            root.a.b parent
              {"application.sort.policy": "fair", "preemption.delay": "1m", "preemption.policy": "Disabled", "priority.offset": "0", "priority.policy": "default", "quota.preemption.delay": "1h"}
              Fair, priority first: true
              preemption Disabled after 60s, Some(3600s)
            root.a.b.* leaf
              {"note": "x"}
            root.a.b.c leaf
              {"application.sort.policy": "Fair", "application.sort.priority": "Disabled", "preemption.delay": "soon", "preemption.policy": "Disabled", "priority.offset": "0", "priority.policy": "default", "quota.preemption.delay": "1h"}
              Fifo, priority first: false
              preemption Disabled after 30s, Some(3600s)
            root.a.d leaf
              {"application.sort.policy": "fair", "preemption.policy": "default", "priority.offset": "0", "priority.policy": "default"}
              Fair, priority first: true
            [(Provided, false)]
            NodeOrder { packs: false, packs_extended: true, weights: {"memory": 1.0, "vcore": 1.0} }
            Preemption { between_queues: true, over_quota: false, evictions_per_minute: None }
        "#]],
    );
}

#[test]
fn durations_are_written_as_in_go() {
    for (text, milliseconds) in
        [("30s", 30_000), ("1h0.5m", 3_630_000), ("+.25s", 250), ("1500000us500ms", 2000)]
    {
        assert_eq!(values::duration(text), Some(Duration::from_millis(milliseconds)), "{text}");
    }
    for text in ["", "30", "0s", "-1s", "1d", "1 s", "1S", "s", "1.2.3s", "1e3s", "2562048h"] {
        assert_eq!(values::duration(text), None, "{text}");
    }
}

#[test]
fn an_empty_file_gives_each_namespace_a_queue() {
    check(
        "",
        expect![[r#"
            root parent
              all=true {} {}
            [(Tag("namespace"), true)]
            NodeOrder { packs: false, packs_extended: true, weights: {"memory": 1.0, "vcore": 1.0} }
            Preemption { between_queues: true, over_quota: false, evictions_per_minute: None }
        "#]],
    );
    for text in ["", " \n", "# nothing yet\n", "---\n", "\u{feff}\r\n"] {
        assert_eq!(Config::parse(text).unwrap().policy(), Config::default().policy(), "{text:?}");
    }
}

#[test]
fn a_root_is_inserted_unless_it_stands_alone() {
    check(
        "partitions: [{queues: [{name: root}, {name: a}]}]",
        expect![[r#"
            root parent
            root.a leaf
            root.root leaf
            [(Provided, false)]
            NodeOrder { packs: false, packs_extended: true, weights: {"memory": 1.0, "vcore": 1.0} }
            Preemption { between_queues: true, over_quota: false, evictions_per_minute: None }
        "#]],
    );
    check(
        "partitions: [{queues: [{name: root}]}]",
        expect![[r#"
            root parent
            [(Provided, false)]
            NodeOrder { packs: false, packs_extended: true, weights: {"memory": 1.0, "vcore": 1.0} }
            Preemption { between_queues: true, over_quota: false, evictions_per_minute: None }
        "#]],
    );
}

#[test]
fn settings_that_ask_for_nothing_are_accepted() {
    let queue = "resources: {guaranteed: {vcore: 0}, max: }\nmaxapplications: 0\nlimits: []\n\
        properties: {}\nchildtemplate: {resources: {max: {}}}\n\
        queues:\nsubmitacl: ''";
    let partition = "limits:\npreemption: {enabled: true}\nusergroupresolver: {type: ''}\n\
        nodesortpolicy: {resourceweights: {}}\n\
        placementrules: [{name: provided, parent: {}, filter: {type: allow, users: []}}]";
    for (file, settings) in [(in_queue as fn(&str) -> String, queue), (in_partition, partition)] {
        let (with, without) = (Config::parse(&file(settings)), Config::parse(&file("")));
        assert_eq!(with.unwrap().policy(), without.unwrap().policy());
    }
}
