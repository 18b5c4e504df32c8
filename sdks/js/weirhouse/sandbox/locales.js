// Refuses locales, time zones and formatting options.
//
// The sandbox's engine has no `Intl` and no data for it. Its `toLocale…` functions take those arguments all the same,
// and ignore them.

import { runBefore } from "./guard.js";

export const TIME_ZONE_CURE =
  "for local time, run `npm install moment-timezone`, which has its own data, " +
  'and write `moment.tz(date, "Europe/Berlin").format("YYYY-MM-DD HH:mm")`; for UTC, use `toISOString`';
const NUMBER_CURE = "use `toFixed`, or store the number and format it in the query";

/** The languages whose upper or lower case differs from Unicode's default. */
const LANGUAGE_WITH_OWN_CASE = /^(az|el|hy|lt|tr)(-|$)/i;

export function refuseLocales() {
  for (const name of ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"]) {
    refuseArguments(Date.prototype, name, TIME_ZONE_CURE);
  }
  refuseArguments(Number.prototype, "toLocaleString", NUMBER_CURE);
  refuseArguments(BigInt.prototype, "toLocaleString", NUMBER_CURE);
  refuseArguments(Array.prototype, "toLocaleString", "format each item, and use `join`");
  refuseArguments(Object.getPrototypeOf(Uint8Array.prototype), "toLocaleString", "format each item, and use `join`");

  runBefore(String.prototype, "localeCompare", (_other, locales, options) => {
    if (locales !== undefined || options !== undefined) {
      throw ignoredArguments("localeCompare", "compare with `<`, or sort in the query with COLLATE");
    }
  });

  for (const name of ["toLocaleLowerCase", "toLocaleUpperCase"]) {
    runBefore(String.prototype, name, (locales) => {
      const [locale = ""] = [locales].flat();
      if (LANGUAGE_WITH_OWN_CASE.test(locale)) {
        throw ignoredArguments(name, "replace that language's special letters first, and give no locale");
      }
    });
  }
}

/**
 * @param {object} prototype
 * @param {string} name A method that takes `locales` and `options`.
 * @param {string} cure
 */
function refuseArguments(prototype, name, cure) {
  runBefore(prototype, name, (locales, options) => {
    if (locales !== undefined || options !== undefined) {
      throw ignoredArguments(name, cure);
    }
  });
}

/**
 * @param {string} name
 * @param {string} cure
 */
function ignoredArguments(name, cure) {
  return new RangeError(`${name} would ignore its locale and options, since the sandbox has no Intl; ${cure}`);
}
