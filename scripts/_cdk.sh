# Sourced after _setup.sh: installs the CDK CLI into .tools/cdk if it is missing, and puts it on the PATH.
CDK_VERSION=2.1149.0
if ! grep -qs "\"version\": \"$CDK_VERSION\"" .tools/cdk/node_modules/aws-cdk/package.json; then
  if ! command -v npm >/dev/null; then
    echo "The CDK needs Node.js 20 or later, with npm. Install it and run this again." >&2
    exit 1
  fi
  echo "Installing the CDK CLI $CDK_VERSION into .tools/cdk" >&2
  npm install --prefix .tools/cdk --no-audit --no-fund --loglevel error "aws-cdk@$CDK_VERSION" >&2
fi
export PATH="$PWD/.tools/cdk/node_modules/.bin:$PATH"
