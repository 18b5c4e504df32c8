//! No alert rule goes without a test. `cargo xtask test` has `promtool` run the tests themselves.

use crate::rig::read_from_checkout;

/// The names of the alerts in a file of rules.
fn alert_names(rules: &str) -> Vec<&str> {
    rules
        .lines()
        .filter_map(|line| line.trim().strip_prefix("- alert: "))
        .collect()
}

/// Whether a case expects this alert to fire. One that expects silence has `exp_alerts: []` instead.
fn has_firing_case(cases: &str, alert: &str) -> bool {
    let name_line = format!("alertname: {alert}");
    let lines: Vec<&str> = cases.lines().map(str::trim).collect();
    lines.windows(3).any(|case| {
        case[0] == name_line && case[1] == "exp_alerts:" && case[2].starts_with("- exp_labels:")
    })
}

#[test]
fn every_alert_rule_has_a_case_in_which_it_fires() {
    let rules = read_from_checkout("deploy/alerts.yml");
    let cases = read_from_checkout("deploy/alerts_test.yml");

    let alerts = alert_names(&rules);

    assert!(!alerts.is_empty(), "no alert found in deploy/alerts.yml");
    for alert in alerts {
        assert!(
            has_firing_case(&cases, alert),
            "deploy/alerts_test.yml has no case in which {alert} fires; it needs the lines \
             `alertname: {alert}`, `exp_alerts:` and `- exp_labels:`, in that order"
        );
    }
}
