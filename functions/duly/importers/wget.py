"""The request that a wget command line makes. An option that is not listed here keeps the line a command."""

from duly.importers.request import FORM, NotPlain, Request, discarded, flags, number, read_options, settle_url

# wget's timeouts limit each silence and not the whole request, so none of them is a job's timeout.
_HARMLESS = flags(
    "quiet/q verbose/v no-verbose server-response/S inet4-only/4 no-http-keep-alive no-cookies no-hsts "
    "no-config no-proxy no-directories content-on-error retry-connrefused auth-no-challenge progress= "
    "timeout=/T connect-timeout= read-timeout= dns-timeout= wait=/w waitretry="
)
_OPTIONS = _HARMLESS | flags(
    "output-document=/O output-file=/o append-output=/a spider delete-after header= user-agent=/U referer= "
    "post-data= method= body-data= user= password= http-user= http-password= tries=/t max-redirect= "
    "no-cache no=/n"
)


def read_wget(arguments: list[str]) -> Request:
    options, url = read_options(arguments, _OPTIONS)
    last = dict(options)
    # wget spells --no-verbose as -nv, and --no-directories as -nd.
    if any(name == "no" and value not in ("v", "d") for name, value in options):
        raise NotPlain("an HTTP job has nothing like its -n option")
    keeps_nothing = "spider" in last or "delete-after" in last
    document = last.get("output-document", "-" if keeps_nothing else "")
    if not all(map(discarded, (document, last.get("output-file", "-"), last.get("append-output", "-")))):
        raise NotPlain("it saves a file")

    request = Request(url, follows_redirects=last.get("max-redirect") != "0")
    request.attempts = int(number(last.get("tries", "1")))
    for name, value in options:
        if name == "header":
            request.add_header(value)
    for name, header in ("user-agent", "User-Agent"), ("referer", "Referer"):
        if name in last:
            if not last[name]:
                raise NotPlain("it removes a header")
            request.default_header(header, last[name])
    if "no-cache" in last:
        request.default_header("Cache-Control", "no-cache")
        request.default_header("Pragma", "no-cache")
    settle_url(request)
    user, password = (last.get(f"http-{name}", last.get(name)) for name in ("user", "password"))
    if (user is None) != (password is None):
        raise NotPlain("part of its login comes from the host")
    if user is not None:
        request.log_in(f"{user}:{password}".encode())

    if ("post-data" in last and "method" in last) or ("body-data" in last and "method" not in last):
        raise NotPlain("wget refuses this mix of --method and data")
    request.body = last.get("post-data", last.get("body-data"))
    if "spider" in last and (request.body is not None or "method" in last):
        raise NotPlain("it mixes --spider with another method")
    if request.body is not None:
        request.default_header("Content-Type", FORM)
    usual = "HEAD" if "spider" in last else "GET" if request.body is None else "POST"
    request.method = last.get("method", usual).upper()
    return request
