//! Sources of applications besides pods.

use expect_test::expect;

use crate::fixture::check;

#[test]
fn a_spark_job_that_has_ended_releases_its_placeholders_at_once() {
    check(expect![[r#"
        given node n1; pod driver groups=d:1,x:1 group=d spark=pi run=2; created; bound; gone; bound
        # The end of an earlier run, and a failure that may be retried, change nothing.
        spark pi run=1 state=FAILED; spark pi run=2 state=FAILING; pod driver phase=Failed
        spark pi state=FAILED; show apps
          => delete x0
          => job of nobody in root.default
    "#]]);
}

#[test]
fn a_spark_job_that_ends_before_its_gang_is_satisfied_starts_nothing() {
    check(expect![[r#"
        given node n1 cpu=1; pod driver groups=d:1,x:1 group=d spark=pi run=1; created; bound
        spark pi run=1 state=FAILED; gone
          => driver waits, WaitingForGang: SparkApplication default/pi has ended
          => delete x0
          => delete d0
    "#]]);
}

#[test]
fn a_spark_application_makes_no_application() {
    check(expect![[r#"
        spark pi run=1 state=RUNNING; show apps
          => no apps
    "#]]);
}

#[test]
fn a_crd_may_be_installed_later() {
    check(expect![[r#"
        given node n1; podgroups absent
        pod a podgroup=g; wait 5s
          => a waits, WaitingForGang: PodGroup default/g has no CRD, and is ignored unless that appears
        podgroup g min=2; list podgroups
          => a waits, WaitingForGang: PodGroup default/g waits until 2 of its pods can be scheduled
        pod b podgroup=g
          => bind a to n1
          => bind b to n1
    "#]]);
}

#[test]
fn without_its_crd_a_label_means_nothing() {
    check(expect![[r#"
        given node n1; podgroup g min=2; podgroups absent; pod a podgroup=g
        podgroups absent; wait 15s
          => at 15s, bind a to n1
    "#]]);
}
