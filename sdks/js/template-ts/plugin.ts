import { Reject, view } from "./weirhouse/index.js";

export default view({
  input: { url: "string" },
  // The host gathers the `copy` columns, which never enter the sandbox.
  outputs: { visits: { copy: ["ts", "user_id"], columns: { host: "string" } } },
  // The types of `hit` and `visits` are inferred from `input` and `outputs`.
  each(hit, { visits }) {
    if (!hit.url.includes("://")) throw new Reject("url has no host");
    visits.push({ host: hit.url.split("/")[2] });
  },
});
