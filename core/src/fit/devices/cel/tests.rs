use proptest::prelude::*;

use super::Selectors;
use crate::event::Kind;
use crate::manifest::Decoder;
use crate::model::{Dra, DraObject};

/// `A` stands for the device's attributes, and `C` for its capacities.
fn verdict(expression: &str) -> Result<bool, String> {
    let slice = r#"{"metadata": {"name": "s"}, "spec": {"driver": "gpu.example.com", "allNodes": true, "devices": [{
        "name": "d", "capacity": {"memory": {"value": "80Gi"}},
        "attributes": {"numa": {"int": 1}, "firmware": {"version": "1.10.0"},
            "gpu.example.com/model": {"string": "A100-x"}, "pci.io/fast": {"bool": true}}}]}}"#;
    let DraObject(Dra::Slice(slice)) =
        Decoder::default().dra_object(Kind::ResourceSlices, slice).unwrap()
    else {
        panic!("not a slice")
    };
    let expression = expression
        .replace("A.", "device.attributes['gpu.example.com'].")
        .replace("C.", "device.capacity['gpu.example.com'].");
    let selectors = Selectors::compile(&[expression.into()]);
    selectors.and_then(|it| it.select(&slice.devices[0], &mut 0)).map_err(|it| it.to_string())
}

#[test]
fn these_are_true_and_their_negations_false() {
    for expression in [
        "device.driver == \"gpu.example.com\" && !device.allowMultipleAllocations",
        "A.absent == 1 || true",
        "!(A.absent == 1 && false)",
        "A.numa != '1' && A.numa == 1.0 && A.numa < 1.5 && A.numa >= 1 && !(A.numa > 1)",
        "A.firmware == semver('1.10.0+x') && A.firmware.isGreaterThan(semver('1.9.0'))",
        "semver('1.0.0-rc.1').isLessThan(semver('1.0.0')) && A.firmware.minor() == 10 && !isSemver('1.0')",
        "C.memory == quantity('81920Mi') && C.memory.asInteger() > 1",
        "C.memory.compareTo(quantity('81Gi')) == -1 && C.memory.sub(C.memory).add(2) == quantity('2000m')",
        "!quantity('-1m').isInteger() && sign(quantity('-1m')) == -1 && !isQuantity('Gi')",
        "device.attributes['unknown'].size() == 0 && !('unknown' in device.attributes)",
        "device.attributes['pci.io'].fast && size(device.attributes) == 2 && 'numa' in A.map(k, k)",
        "A.?absent.orValue(2) == 2 && A.?numa.value() == 1 && ![1][?1].hasValue()",
        "has(A.model) && !has(A.fast)",
        "A.exists(k, v, k == 'numa') && [1, 2].all(i, v, v == i + 1) && [1, 2].exists_one(v, v > 1)",
        "[1, 'a'].exists(v, v > '') && [1, 2, 3].filter(v, v % 2 == 1) == [1] + [3,]",
        "cel.bind(x, A.absent, cel.bind(x, 2, x * 3 - 1 == 5))",
        "A.model.lowerAscii().matches('^a1') && matches(A.model, 'x' + '$') && A.model.split('-')[1] == 'x'",
        r#"'\x41\n\u00e9\101' == """A\néA""" + r'' // a comment"#,
        "A.model.substring(1, 3).replace('0', '2') == string(0xc) && int('7') / 2 == int(3.9e0)",
        "(A.numa in [0, 2] ? false : true) && {'a': 1, 'b': 2} == {'b': 2, 'a': 1}",
        "-9223372036854775808 < -1",
    ] {
        assert_eq!(verdict(expression), Ok(true), "{expression}");
        assert_eq!(verdict(&format!("!({expression}\n)")), Ok(false), "{expression}");
    }
}

#[test]
fn what_cannot_be_evaluated_is_neither_true_nor_false() {
    for (expression, cause) in [
        ("A.absent == 1", "no such key: absent"),
        ("A.absent == 1 || false", "no such key: absent"),
        ("A.numa > '1'", "no such overload: > for int and string"),
        ("A.firmware == '1.10.0'", "no such overload: == for semver and string"),
        ("A.model", "it gives string, not a bool"),
        ("1 / 0 == 1", "an int overflows, or is divided by zero"),
        ("true || url('a').getHost() == ''", "Alicorn does not support `url`"),
        ("sets.contains([1], [1])", "Alicorn does not support `sets`"),
        ("semver('1', true) == 1", "Alicorn does not support `semver` with these arguments"),
        ("1u == 1u", "Alicorn does not support the number `1u`"),
        ("'a", "a string has no end"),
        ("", "it ends too early"),
        ("1 1", "a literal is out of place"),
    ] {
        let found = verdict(expression).unwrap_err();
        assert!(found.ends_with(&format!("` cannot be evaluated: {cause}")), "{found}");
    }
}

#[test]
fn depth_and_steps_are_bounded() {
    let too_deep = ["(", "[", "!", "-", "1+", "size(", "true?1:"].map(|it| it.repeat(1400) + "1");
    for expression in too_deep.into_iter().chain(["device".to_owned() + &".a".repeat(4000)]) {
        assert!(verdict(&expression).unwrap_err().ends_with("nested more than 64 deep"));
    }
    let doubled = |value: &str| {
        let binds = format!("cel.bind(x, {value}, ").repeat(40);
        format!("cel.bind(x, 'abcdefgh', {binds}x == x{}) || true", ")".repeat(40))
    };
    let loops = "[1, 2, 3, 4].all(x, ".repeat(20) + "true" + &")".repeat(20);
    for expression in [doubled("x + x"), doubled("[x, x]"), doubled("x.replace('', x)"), loops] {
        assert!(verdict(&expression).unwrap_err().ends_with("it takes over 20000 steps"));
    }
    assert_eq!(verdict(&("A.numa == 0 || ".repeat(200) + "true")), Ok(true));
    assert_eq!(verdict(&format!("{}true{}", "(".repeat(60), ")".repeat(60))), Ok(true));
}

fn expression() -> impl Strategy<Value = String> {
    let leaves = [
        "1",
        "-1",
        "0",
        "9223372036854775807",
        "0.0",
        "'é'",
        "''",
        "true",
        "null",
        "x",
        "[]",
        "{}",
        "device",
        "device.attributes",
        "A.numa",
        "A.model",
        "A.firmware",
        "A.?no",
        "A.no",
        "C.memory",
    ];
    let operators = ["+", "-", "*", "/", "%", "==", "<", ">=", "in", "&&", "||"];
    prop::sample::select(leaves.to_vec()).prop_map(String::from).prop_recursive(
        4,
        24,
        3,
        move |inner| {
            let [functions, methods] =
                [super::functions::FUNCTIONS, super::functions::METHODS].map(prop::sample::select);
            let three = || [inner.clone(), inner.clone(), inner.clone()];
            prop_oneof![
                (functions, three()).prop_map(|((name, count), all)| format!(
                    "{name}({})",
                    all[..count].join(", ")
                )),
                (methods, three()).prop_map(|((name, count), all)| format!(
                    "({}).{name}({})",
                    all[0],
                    all[1..count].join(", ")
                )),
                (prop::sample::select(operators.to_vec()), three())
                    .prop_map(|(it, [a, b, _])| format!("({a} {it} {b})")),
                three().prop_map(|[a, b, c]| format!("({a} ? [{b}][{c}] : {{{b}: {c}}})")),
                three().prop_map(|[a, b, c]| format!("[{a}].map(x, {b}).exists(i, x, {c})")),
            ]
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: prop::test_runner::RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    /// An error is dropped only where the other operand decides.
    #[test]
    fn logic_keeps_its_laws_whatever_the_operand(operand in expression()) {
        let with = |text: &str| verdict(&format!("cel.bind(x, 2, {})", text.replace('E', &operand))).ok();
        let alone = with("(E)");
        prop_assert_eq!(with("!(E)"), alone.map(|it| !it));
        prop_assert_eq!((with("(E) || true"), with("false && (E)")), (Some(true), Some(false)));
        prop_assert_eq!((with("(E) && true"), with("false || (E)")), (alone, alone));
    }
}
