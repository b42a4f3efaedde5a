import aiohttp


async def session_cookie(url, token):
    """Signs in to the dashboard at `url`, and returns the header that a browser would then send."""
    async with (
        aiohttp.ClientSession() as http,
        http.get(f"{url}/sign-in", params={"token": token}, allow_redirects=False) as response,
    ):
        return {"Cookie": response.headers["Set-Cookie"].partition(";")[0]}
