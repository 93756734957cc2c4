PASSWORD = "correct horse battery"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def enrol(site, name, role):
    """The headers of a new account's token."""
    account = {"name": name, "role": role, "password": None if role in ("sender", "monitor") else PASSWORD}
    site.api.post("admin/accounts", json=account).raise_for_status()
    return bearer(site.api.post(f"admin/accounts/{name}/tokens").json()["token"])


def ask(site, method, path, headers=(), **options):
    """With no credentials but those given."""
    request = site.api.build_request(method, site.url + path, **options)
    for name in ("Authorization", "Cookie"):
        request.headers.pop(name, None)
    request.headers.encoding = "latin-1"
    request.headers.update(headers)
    return site.api.send(request)


def log_in(site, name, password=PASSWORD, headers=(), **more):
    return ask(site, "POST", "/login", headers, data={"name": name, "password": password, **more})


def cookie(answer):
    return {"Cookie": answer.headers["Set-Cookie"].partition(";")[0]}


def me(site, headers):
    answer = ask(site, "GET", "/api/v1/me", headers)
    return answer.json()["name"] if answer.is_success else answer.status_code
