//! Files that are refused, beside the nearest ones that are not.

use expect_test::expect;

use super::{Config, check_findings, findings, in_partition, in_queue};

#[test]
fn every_fault_is_reported_and_none_causes_another() {
    let file = "\
partitions:
  - name: default
    nodesortpolicy: fair
    placementrules:
      - name: tags
    queues:
      - name: a b
        maxapplications: 2
        submitacl: [ann]
        queues:
          - {name: c, maxapplications: few}
          - d
      - name: e
        Parent: true
        name: f
        resources: {max: {vcore: 0.5, memory: 1GB}}
        limits:
          - users: ann
            maxresources: 3
";
    expect![[r#"
        line 3: `nodesortpolicy` takes a mapping, not `fair`
            line 5: unknown placement rule `tags`; use `provided`, `user`, `tag` or `fixed`
            line 7: a queue's name is 1 to 64 letters, digits or `_:#/@-`, which `a b` is not
            line 9: `submitacl` takes a single value, not a list
            line 11: `maxapplications: few` must be a whole number, 0 or more
            line 12: expected a mapping, not `d`
            line 14: unknown key `Parent`; keys are lower case, as in `parent`
            line 15: the key `name` is repeated
            line 16: `memory: 1GB` is not a whole number with an optional suffix, such as 500M or 2Gi
            line 16: `vcore: 0.5` is not a whole number with an optional suffix, such as 500M or 2Gi
            line 18: `users` takes a list, not `ann`
            line 19: `maxresources` takes a mapping, not `3`"#]].assert_eq(&findings(file));
    assert!(Config::parse(file).unwrap_err().to_string().ends_with("; and 2 more"));
}

#[test]
fn in_a_queue_itself() {
    check_findings(
        in_queue,
        &[
            "quota: 1",
            "parent: maybe",
            "submitacl: 'ann  dev'",
            "queues:\n- parent: true",
            "queues:\n- name: \"\\e[2J\\n\"",
            "queues:\n- name: b\n- name: B",
            "resources:\n  max: {vcore: 1}\n  guaranteed: {vcore: 2, memory: 1}",
            "parent: true\nchildtemplate: {resources: {max: {vcore: x}}}",
            "properties: {alicorn.evictions.per.minute: 1}",
            "parent: true\nchildtemplate: {properties: {alicorn.evictions.per.minute: 1}}",
        ],
        expect![[r#"
            "quota: 1"
                line 4: unknown key `quota`; the keys here are name, parent, queues, resources, maxapplications, properties, submitacl, adminacl, childtemplate, limits
            "parent: maybe"
                line 4: `parent: maybe` must be `true` or `false`
            "submitacl: 'ann  dev'"
                line 4: `submitacl` takes one space, between its users and its groups: `u1,u2 g1,g2`
            "queues:\n- parent: true"
                line 5: a queue needs a `name`
            "queues:\n- name: \"\\e[2J\\n\""
                line 5: a queue's name is 1 to 64 letters, digits or `_:#/@-`, which `\u{1b}[2J\n` is not
            "queues:\n- name: b\n- name: B"
                line 6: queue root.a.b is listed twice (names ignore case)
            "resources:\n  max: {vcore: 1}\n  guaranteed: {vcore: 2, memory: 1}"
                line 6: 2 of vcore is guaranteed, but the `max` is only 1
            "parent: true\nchildtemplate: {resources: {max: {vcore: x}}}"
                line 5: `vcore: x` is not a whole number with an optional suffix, such as 500M or 2Gi
            "properties: {alicorn.evictions.per.minute: 1}"
                line 4: `alicorn.evictions.per.minute` belongs on the root queue of partition `default`
            "parent: true\nchildtemplate: {properties: {alicorn.evictions.per.minute: 1}}"
                line 5: `alicorn.evictions.per.minute` belongs on the root queue of partition `default`
        "#]],
    );
}

#[test]
fn between_a_queue_and_its_ancestors() {
    check_findings(
        |family| {
            in_queue(
                &family
                    .replace("g=", "resources: {guaranteed: ")
                    .replace("m=", "resources: {max: "),
            )
        },
        &[
            "m={vcore: 1}}\nqueues:\n- name: b\n  queues:\n  - {name: c, m={vcore: 1001m, pods: 9}}}",
            "g={vcore: 2}}\nqueues:\n- {name: b, g={vcore: 1}}}\n- {name: c, g={vcore: 1, pods: 9}}}",
            "g={vcore: 2}}\nqueues:\n- {name: b, g={vcore: 1}}}\n- {name: c, queues: [{name: d, g={vcore: 2}}}]}",
            "m={vcore: 2}}\nqueues:\n- name: b\n  g={pods: 1}}\n  queues: [{name: c, g={vcore: 3}}}]",
            "maxapplications: 2\nqueues:\n- {name: b, maxapplications: 2}\n- {name: c, maxapplications: 3}\n- name: d",
        ],
        expect![[r#"
            "m={vcore: 1}}\nqueues:\n- name: b\n  queues:\n  - {name: c, m={vcore: 1001m, pods: 9}}}"
                line 8: root.a.b.c has a `max` of 1001m of vcore, but root.a has only 1
            "g={vcore: 2}}\nqueues:\n- {name: b, g={vcore: 1}}}\n- {name: c, g={vcore: 1, pods: 9}}}"
                accepted
            "g={vcore: 2}}\nqueues:\n- {name: b, g={vcore: 1}}}\n- {name: c, queues: [{name: d, g={vcore: 2}}}]}"
                line 3: the queues under root.a are guaranteed 3 of vcore in all, but the `guaranteed` of root.a is only 2
            "m={vcore: 2}}\nqueues:\n- name: b\n  g={pods: 1}}\n  queues: [{name: c, g={vcore: 3}}}]"
                line 6: the queues under root.a.b are guaranteed 3 of vcore in all, but the `max` of root.a is only 2
            "maxapplications: 2\nqueues:\n- {name: b, maxapplications: 2}\n- {name: c, maxapplications: 3}\n- name: d"
                line 7: root.a.c has a `maxapplications` of 3, but root.a has only 2
                line 8: root.a.d needs `maxapplications`, since root.a has it
        "#]],
    );
}

#[test]
fn in_limits() {
    check_findings(
        |limits| {
            in_queue(&format!(
                "maxapplications: 5\nresources: {{max: {{vcore: 2}}}}\nlimits: [{limits}]"
            ))
        },
        &[
            "{maxapplications: 1}",
            "{users: [ann]}",
            "{users: [ann], maxresources: {vcore: 0}, maxapplications: 1}",
            "{users: [ann], maxresources: {vcore: 3}, maxapplications: 6}",
            "{users: [ann, 'ci:bot$', '*'], groups: [ann, '*'], maxresources: {vcore: 2}, maxapplications: 5}",
            "{users: [1ann], groups: [a@b], maxapplications: 1}",
            "{users: [ann], maxapplications: 1}, {users: [ann], maxapplications: 2}",
            "{users: ['*', ann], maxapplications: 1}",
            "{groups: ['*'], maxapplications: 1}",
        ],
        expect![[r#"
            "{maxapplications: 1}"
                line 6: a limit needs `users` or `groups`
            "{users: [ann]}"
                line 6: a limit needs `maxresources`, or `maxapplications` above 0
            "{users: [ann], maxresources: {vcore: 0}, maxapplications: 1}"
                line 6: `maxresources` must allow some of a resource
            "{users: [ann], maxresources: {vcore: 3}, maxapplications: 6}"
                line 6: the limit has 3 of vcore, but queue root.a has only 2
                line 6: the limit has 6 applications, but queue root.a has only 5
            "{users: [ann, 'ci:bot$', '*'], groups: [ann, '*'], maxresources: {vcore: 2}, maxapplications: 5}"
                accepted
            "{users: [1ann], groups: [a@b], maxapplications: 1}"
                line 6: a group's name is a letter or `_` and then letters, digits or `_:.-`, which `a@b` is not
                line 6: a user's name is a letter or `_` and then letters, digits or `_:#/.@-`, which `1ann` is not
            "{users: [ann], maxapplications: 1}, {users: [ann], maxapplications: 2}"
                line 6: user `ann` has two limits in this queue
            "{users: ['*', ann], maxapplications: 1}"
                line 6: user `ann` comes after `*`, which must be last
            "{groups: ['*'], maxapplications: 1}"
                line 6: group `*` needs a limit for a named group before it
        "#]],
    );
    check_findings(
        |limit| {
            let named = "{users: [ann], groups: [dev], maxresources: {vcore: 4}}";
            let others =
                "{users: ['*'], groups: ['*'], maxresources: {vcore: 1}, maxapplications: 2}";
            let below = format!("- name: b\n  queues:\n  - {{name: c, limits: [{limit}]}}");
            in_queue(&format!("limits: [{named}, {others}]\nqueues:\n{below}"))
        },
        &[
            "{users: [ann], groups: [dev], maxresources: {vcore: 4, pods: 9}}",
            "{users: [ann], maxresources: {vcore: 5}}",
            "{users: [bob], maxresources: {vcore: 2}, maxapplications: 3}",
            "{groups: [ops], maxresources: {vcore: 1}}",
        ],
        expect![[r#"
            "{users: [ann], groups: [dev], maxresources: {vcore: 4, pods: 9}}"
                accepted
            "{users: [ann], maxresources: {vcore: 5}}"
                line 8: user `ann` has 5 of vcore, but the limit for `ann` in root.a has only 4
            "{users: [bob], maxresources: {vcore: 2}, maxapplications: 3}"
                line 8: user `bob` has 2 of vcore, but the limit for `*` in root.a has only 1
                line 8: user `bob` has 3 applications, but the limit for `*` in root.a has only 2
            "{groups: [ops], maxresources: {vcore: 1}}"
                line 8: group `ops` needs `maxapplications`, since the limit for `*` in root.a has it
        "#]],
    );
}

#[test]
fn in_the_root() {
    check_findings(
        |root| {
            format!(
                "partitions:\n- limits: [{{users: [ann], maxapplications: 1}}]\n  queues:\n  - {{name: root, {root}}}"
            )
        },
        &[
            "resources: {guaranteed: {vcore: 1}}",
            "limits: [{users: [ann], maxapplications: 1}]",
            "limits: [{users: [ann], maxapplications: 2}]",
            "queues: [{name: '@Recovery@'}]",
            "properties: {alicorn.evictions.per.minute: -1}",
            "properties: {alicorn.evictions.per.minute: }",
            "properties: {Alicorn.evictions.per.min: 1}",
            "properties: {alicorn.state: paused}",
        ],
        expect![[r#"
            "resources: {guaranteed: {vcore: 1}}"
                line 4: root takes no `guaranteed`: it has the nodes' capacity
            "limits: [{users: [ann], maxapplications: 1}]"
                accepted
            "limits: [{users: [ann], maxapplications: 2}]"
                line 4: root's `limits` differ from the partition's; keep one of the two
            "queues: [{name: '@Recovery@'}]"
                line 4: root.@recovery@ is reserved for running applications that have no queue
            "properties: {alicorn.evictions.per.minute: -1}"
                line 4: `alicorn.evictions.per.minute: -1` must be a whole number of 32 bits, 0 or more
            "properties: {alicorn.evictions.per.minute: }"
                line 4: `alicorn.evictions.per.minute: ` must be a whole number of 32 bits, 0 or more
            "properties: {Alicorn.evictions.per.min: 1}"
                line 4: unknown property `Alicorn.evictions.per.min`; the nearest of Alicorn's is `alicorn.evictions.per.minute`
            "properties: {alicorn.state: paused}"
                line 4: `alicorn.state: paused` must be `active`, `draining` or `stopped`
        "#]],
    );
}

#[test]
fn in_a_partition() {
    check_findings(
        in_partition,
        &[
            "usergroupresolver:\n  type: ldap",
            "usergroupresolver:\n  type: os",
            "nodesortpolicy:\n  type: Fair",
            "nodesortpolicy:\n  resourceweights: {vcore: -1, memory: .inf}",
            "preemption: true",
        ],
        expect![[r#"
            "usergroupresolver:\n  type: ldap"
                line 4: the `ldap` group resolver is not supported; name the groups in each pod's `user.info` annotation
            "usergroupresolver:\n  type: os"
                line 4: the `os` group resolver is not supported; name the groups in each pod's `user.info` annotation
            "nodesortpolicy:\n  type: Fair"
                line 4: unknown node sort policy `Fair`; use `fair` or `binpacking`
            "nodesortpolicy:\n  resourceweights: {vcore: -1, memory: .inf}"
                line 4: `memory: .inf` must be a number, 0 or more
                line 4: `vcore: -1` must be a number, 0 or more
            "preemption: true"
                line 3: `preemption` takes a mapping, not `true`
        "#]],
    );
}

#[test]
fn in_a_placement_rule() {
    check_findings(
        |rule| in_partition(&format!("placementrules: [{{{rule}}}]")),
        &[
            "create: true",
            "name: tag",
            "name: user, parent: {name: fixed}",
            "name: user, parent: {value: root.flagged}",
            "name: fixed, value: a..b",
            "name: fixed, value: root.leaf, parent: {name: user}",
            "name: fixed, value: a, parent: {name: fixed, value: implied}",
            "name: fixed, value: flagged",
            "name: fixed, value: flagged.new",
            "name: fixed, value: flagged.new, create: true",
            "name: fixed, value: leaf.new, create: true",
            "name: fixed, value: a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a, create: true",
            "name: fixed, value: leaf, parent: {name: user}",
            "name: user, parent: {name: fixed, value: leaf}",
            "name: user, parent: {name: fixed, value: flagged}",
            "name: user, filter: {type: refuse, users: ['*'], groups: [a b]}",
        ],
        expect![[r#"
            "create: true"
                line 3: a placement rule needs a `name`
            "name: tag"
                line 3: the `tag` rule needs a `value`
            "name: user, parent: {name: fixed}"
                line 3: the `fixed` rule needs a `value`
            "name: user, parent: {value: root.flagged}"
                line 3: a placement rule needs a `name`
            "name: fixed, value: a..b"
                line 3: `a..b` is not a queue's name or path
            "name: fixed, value: root.leaf, parent: {name: user}"
                line 3: `root.leaf` is a full path, so its rule takes no `parent`
            "name: fixed, value: a, parent: {name: fixed, value: implied}"
                accepted
            "name: fixed, value: flagged"
                line 3: the rule names root.flagged, which is not a leaf
            "name: fixed, value: flagged.new"
                line 3: the rule names root.flagged.new, which does not exist, and has no `create: true`
            "name: fixed, value: flagged.new, create: true"
                accepted
            "name: fixed, value: leaf.new, create: true"
                line 3: the rule names root.leaf.new, which cannot be created under the leaf root.leaf
            "name: fixed, value: a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a, create: true"
                line 3: the rule names a queue more than 16 levels deep
            "name: fixed, value: leaf, parent: {name: user}"
                accepted
            "name: user, parent: {name: fixed, value: leaf}"
                line 3: the rule puts queues under root.leaf, which is a leaf; give that `parent: true`
            "name: user, parent: {name: fixed, value: flagged}"
                accepted
            "name: user, filter: {type: refuse, users: ['*'], groups: [a b]}"
                line 3: `*` is not a regular expression: uncounted repetition operator must be applied to a sub-expression
                line 3: a group's name is a letter or `_` and then letters, digits or `_:.-`, which `a b` is not
                line 3: unknown filter type `refuse`; use `allow` or `deny`
        "#]],
    );
}

#[test]
fn only_a_users_name_may_end_in_a_dollar() {
    let faults = |whom: &str| {
        let queue = format!("{{name: a, limits: [{{{whom}: [host$], maxapplications: 1}}]}}");
        let error =
            crate::engine::Config::parse(&format!("partitions: [{{queues: [{queue}]}}]")).err();
        Vec::from_iter(
            error.iter().flat_map(|it| it.faults()).map(|it| (it.line(), it.cause().to_owned())),
        )
    };
    assert_eq!(faults("users"), []);
    assert!(
        matches!(&faults("groups")[..], [(1, cause)] if cause.ends_with("which `host$` is not")),
        "{:?}",
        faults("groups")
    );
}
