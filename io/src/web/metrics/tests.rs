use expect_test::{expect, expect_file};

use super::{Scrape, of_engine};
use crate::web::rest::tests::busy_engine;

#[test]
fn the_ledger_has_yunikorns_names_labels_and_units() {
    let text = of_engine(&busy_engine()).into_text().unwrap();
    let relevant = text.lines().filter(|line| !line.ends_with(" 0") && !line.starts_with("# HELP"));
    expect_file!["series.txt"].assert_eq(&String::from_iter(relevant.map(|it| format!("{it}\n"))));
    let idle = r#"yunikorn_queue_resource{queue="root.teams",resource="vcore",state="pending"} 0"#;
    assert!(text.contains(idle));
}

#[test]
fn users_names_stay_text_and_never_repeat_a_series() {
    let mut scrape = Scrape::default();
    for name in ["x_a-b", "x_a.b", "x_é{}\n"] {
        scrape.gauge(name, "h").add(&[("l", "\"} 1\nforged\\")], 1.0);
    }
    expect![[r#"
        # HELP x______ h
        # TYPE x______ gauge
        x______{l="\"} 1\nforged\\"} 1
        # HELP x_a_b h
        # TYPE x_a_b gauge
        x_a_b{l="\"} 1\nforged\\"} 2
    "#]]
    .assert_eq(&scrape.into_text().unwrap());
}
