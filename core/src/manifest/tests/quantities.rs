use crate::manifest::QuantityError::{ExtremeExponent, Malformed, Negative, TooLarge};
use crate::manifest::parse_quantity;

#[test]
fn are_exact_and_round_up() {
    for (resource, quantity, amount) in [
        ("cpu", "2", 2000),
        ("cpu", "0.1", 100),
        ("cpu", "250m", 250),
        ("cpu", "1001u", 2),
        ("cpu", "1n", 1),
        ("cpu", "1e-100", 1),
        ("cpu", "9223372036854775807m", i64::MAX),
        ("memory", "0", 0),
        ("memory", "-0.0", 0),
        ("memory", "+007", 7),
        ("memory", " 1. ", 1),
        ("memory", ".5Ki", 512),
        ("memory", "100m", 1),
        ("memory", "1.5", 2),
        ("memory", "1.1Ki", 1127),
        ("memory", "1.5Gi", 3 << 29),
        ("memory", "129M", 129_000_000),
        ("memory", "129e6", 129_000_000),
        ("memory", "1E3", 1000),
        ("memory", "1e+3", 1000),
        ("memory", "1E", 1_000_000_000_000_000_000),
        ("memory", "1Ei", 1 << 60),
        ("memory", "7.999999999999999999Ei", i64::MAX),
        ("memory", "9007199254740993", (1 << 53) + 1),
        ("memory", "1.000000000000000000000000000000000000000000000001", 2),
    ] {
        assert_eq!(parse_quantity(resource, quantity), Ok(amount), "{resource} {quantity}");
    }
}

#[test]
fn faults_are_named() {
    for quantity in ["", ".", "Mi", "1K", "1ki", "1 Mi", "--1", "1e", "1e1.5", "1Mi3", "1.2.3", "١"]
    {
        assert_eq!(parse_quantity("memory", quantity), Err(Malformed), "{quantity}");
    }
    for (resource, quantity, error) in [
        ("cpu", "-1n", Negative),
        ("cpu", "-1e99", Negative),
        ("cpu", "9223372036854776", TooLarge),
        ("memory", "9223372036854775807.1", TooLarge),
        ("memory", "8Ei", TooLarge),
        ("memory", "1e100", TooLarge),
        ("memory", "1e101", ExtremeExponent),
        ("memory", "1e-2147483648", ExtremeExponent),
        ("memory", "1e99999999999999999999", ExtremeExponent),
    ] {
        assert_eq!(parse_quantity(resource, quantity), Err(error), "{resource} {quantity}");
    }
}

#[test]
fn any_number_of_digits_is_read() {
    let (zeros, nines) = ("0".repeat(100_000), "9".repeat(100_000));
    assert_eq!(parse_quantity("memory", &format!("{zeros}1.{zeros}Ki")), Ok(1024));
    assert_eq!(parse_quantity("memory", &format!("0.{nines}Ei")), Ok(1 << 60));
    assert_eq!(parse_quantity("memory", &nines), Err(TooLarge));
}
